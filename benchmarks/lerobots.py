"""LeRobot's own tools, run in its environment. Each writes its time, without the imports, into the file OUT.seconds.

lerobots.py write EPISODES OUT, or lerobots.py delete DATASET OUT
"""

import sys
import time
from pathlib import Path

import numpy as np
from lerobot.datasets.dataset_tools import delete_episodes
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from PIL import Image


def write(episodes, out):
    """With its default video settings, and the streaming encoder, which is its quickest way."""
    width, height = Image.open(next(episodes.glob("*/frames/*"))).size
    camera = {"dtype": "video", "shape": (height, width, 3), "names": ["height", "width", "channels"]}
    features = {key: {"dtype": "float32", "shape": (7,), "names": None} for key in ("observation.state", "action")}
    features["observation.images.top"] = camera
    options = {"streaming_encoding": True, "encoder_queue_maxsize": 10_000}
    dataset = LeRobotDataset.create("local/out", 30, features, root=out, **options)
    for episode in sorted(episodes.iterdir()):
        arrays = np.load(episode / "episode.npz")
        for file, state, action in zip(
            sorted(episode.glob("frames/*")), arrays["state"], arrays["actions"], strict=True
        ):
            picture = np.asarray(Image.open(file))
            dataset.add_frame(
                {"observation.images.top": picture, "observation.state": state, "action": action, "task": "a"}
            )
        dataset.save_episode()
    dataset.finalize()


def delete(source, out):
    delete_episodes(LeRobotDataset("local/source", root=source), [1], output_dir=out, repo_id="local/out")


if __name__ == "__main__":
    began = time.perf_counter()
    {"write": write, "delete": delete}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
    Path(f"{sys.argv[3]}.seconds").write_text(str(time.perf_counter() - began))
