"""Runs in a LeRobot environment: experience.py EXPORT. Holds the labels against the steps that the loader returns."""

import json
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from lerobot.datasets.lerobot_dataset import LeRobotDataset

root = Path(sys.argv[1])
loaded = LeRobotDataset("local/experience", root=root, video_backend="pyav")
kinds = [one.get("kind", "success") for one in json.loads((root / "meta/corrnb.json").read_text())["episodes"]]
advantages = pd.read_parquet(root / "meta/advantages.parquet").set_index(["episode_index", "frame_index"])["advantage"]
assert len(advantages) == len(loaded) and set(kinds) == {"success", "undone", "failed_run"}
for index in range(len(loaded)):
    item = loaded[index]
    episode = item["episode_index"].item()
    positive = advantages[episode, item["frame_index"].item()]
    assert item["is_success"].item() == (kinds[episode] == "success")
    assert kinds[episode] == "failed_run" or positive == (kinds[episode] == "success")
    assert item["task"].endswith("\nAdvantage: positive" if positive else "\nAdvantage: negative")
    assert item["observation.images.top"].std() > 0.02
print(
    f"LeRobot {version('lerobot')} loads {len(loaded):,} steps of experience with their labels: {dict(Counter(kinds))}."
)
