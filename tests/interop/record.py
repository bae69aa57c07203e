"""Runs in the current LeRobot's environment: record.py FOLDER video|image [ARMS].

Has LeRobot write a dataset of three made-up episodes. Each picture shows its row's index as a barcode.
With ARMS, it has that many arms, and they rest at both ends of every episode but the first.
"""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

FPS, STEPS = 30, 151
NAMES = ["base", "shoulder", "elbow", "wrist_1", "wrist_2", "wrist_3", "gripper"]


def main(folder, pictures, arms=""):
    names = [f"{side}_{name}" for side in ("left", "right") for name in NAMES] if arms == "2" else NAMES
    camera = {"dtype": pictures, "shape": (72, 96, 3), "names": ["height", "width", "channels"]}
    poses = {"dtype": "float32", "shape": (len(names),), "names": names}
    features = {"observation.images.wrist": camera, "observation.images.top": camera}
    features |= {"observation.state": poses, "action": poses}
    features["intervention"] = {"dtype": "bool", "shape": (1,), "names": None}
    features = {key: dict(feature) for key, feature in features.items()}
    dataset = LeRobotDataset.create("local/recorded", FPS, features, root=folder, use_videos=pictures == "video")
    for episode in range(3):
        for step in range(STEPS):
            top = np.full((72, 96, 3), 120, np.uint8)
            top[:8] = 255 * ((episode * STEPS + step) >> (np.arange(96) // 6) & 1)[:, None]
            progress = np.clip(step, 45, STEPS - 45) if arms and episode else step
            radians = 1.5 * np.sin(progress / FPS + episode + np.arange(6))
            state = np.array([*radians, step >= 90, *-radians, step >= 70], np.float32)[: len(names)]
            frame = {"observation.images.wrist": 255 - top, "observation.images.top": top}
            frame |= {"observation.state": state, "action": state, "intervention": np.array([30 <= step < 60])}
            dataset.add_frame(frame | {"task": f"task {episode % 2}"})
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    main(*sys.argv[1:])
