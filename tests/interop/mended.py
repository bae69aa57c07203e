"""Runs in a LeRobot environment: mended.py COPY...

Loads clean copies as a trainer does. A camera named `front` must show the number of its source's row.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

try:
    from lerobot.utils.feature_utils import dataset_to_policy_features
except ImportError:
    from lerobot.datasets.utils import dataset_to_policy_features

FRONT = "observation.images.front"


def barcode(picture):
    return sum(int(bit) << place for place, bit in enumerate(picture[:, 3, 3::6].mean(0) > 0.5))


def check(root):
    info = json.loads((root / "meta/info.json").read_text())
    chunks = {key: [step / info["fps"] for step in range(4)] for key in info["features"] if key.startswith("action")}
    loaded = LeRobotDataset("local/copy", root=root, delta_timestamps=chunks, video_backend="pyav")
    episodes = json.loads((root / "meta/corrnb.json").read_text())["episodes"]
    origins = [(one["source_episode"], row) for one in episodes for ends in one["rows"] for row in range(*ends)]
    assert len(loaded) == len(origins)
    colour = {key: one for key, one in loaded.meta.features.items() if "depth" not in key}
    trained = dataset_to_policy_features(colour)
    lasts = np.cumsum([sum(stop - start for start, stop in one["rows"]) for one in episodes]) - 1
    for index in sorted({*np.linspace(0, len(loaded) - 1, 30).astype(int).tolist(), *lasts.tolist()}):
        item = loaded[index]
        assert isinstance(item["task"], str)
        for key, feature in trained.items():
            assert item[key].dtype == torch.float32 and np.isfinite(loaded.meta.stats[key]["std"]).all(), key
            assert key not in loaded.meta.video_keys or item[key].shape[1:] == feature.shape[1:], key
        if FRONT in item and item[FRONT].shape == (3, 72, 96):
            assert barcode(item[FRONT]) % 20_000 == 1000 * origins[index][0] + origins[index][1]
    print(f"{root.name}: {len(loaded)} steps load.", flush=True)


if __name__ == "__main__":
    for path in sys.argv[1:]:
        check(Path(path))
