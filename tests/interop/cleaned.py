"""Runs in the current LeRobot's environment: cleaned.py SOURCE CLEAN.

Compares every step of a clean copy with its row of the source, alone and after LeRobot has merged the two.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets.dataset_tools import merge_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset

RENUMBERED = ("index", "episode_index", "frame_index", "timestamp", "task_index")


def barcode(picture):
    return (picture[:, 3, 3::6].mean(0) > 0.5).tolist()


def assert_same(item, original):
    assert item.keys() == original.keys()
    for key in item.keys() - set(RENUMBERED):
        if key.startswith("observation.images."):
            assert barcode(item[key]) == barcode(original[key]), key
            assert (item[key] - original[key]).abs().mean() < 0.02, key
        else:
            assert item[key] == original[key] if key == "task" else torch.equal(item[key], original[key]), key


def main(source_root, clean_root):
    source, clean = (LeRobotDataset(f"local/{root.name}", root=root) for root in (source_root, clean_root))
    firsts = source.meta.episodes["dataset_from_index"]
    episodes = json.loads((clean_root / "meta/corrnb.json").read_text())["episodes"]
    rows = [firsts[one["source_episode"]] + row for one in episodes for ends in one["rows"] for row in range(*ends)]
    assert len(clean) == len(rows) < len(source) and clean.features == source.features
    merged = merge_datasets([source, clean], "local/merged", clean_root.with_name(f"{clean_root.name}-merged"))
    assert len(merged) == len(source) + len(clean)
    states = []
    for index, row in enumerate(rows):
        original = source[row]
        assert_same(clean[index], original)
        assert_same(merged[len(source) + index], original)
        states.append(original["observation.state"].numpy())
    assert np.allclose(clean.meta.stats["observation.state"]["mean"], np.mean(states, axis=0), atol=1e-5)
    print(f"{clean_root.name}: {len(clean)} of {len(source)} steps stay and agree, also when merged with the source.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
