"""Runs in the current LeRobot's environment: record.py FOLDER video|image.

Has LeRobot write a dataset of three made-up episodes. Each picture shows its row's index as a barcode.
"""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

FPS, STEPS = 30, 151
NAMES = ["base", "shoulder", "elbow", "wrist_1", "wrist_2", "wrist_3", "gripper"]


def main(folder, pictures):
    camera = {"dtype": pictures, "shape": (72, 96, 3), "names": ["height", "width", "channels"]}
    poses = {"dtype": "float32", "shape": (7,), "names": NAMES}
    features = {"observation.images.wrist": camera, "observation.images.top": camera}
    features |= {"observation.state": poses, "action": poses}
    features["intervention"] = {"dtype": "bool", "shape": (1,), "names": None}
    features = {key: dict(feature) for key, feature in features.items()}
    dataset = LeRobotDataset.create("local/recorded", FPS, features, root=folder, use_videos=pictures == "video")
    for episode in range(3):
        for step in range(STEPS):
            top = np.full((72, 96, 3), 120, np.uint8)
            top[:8] = 255 * ((episode * STEPS + step) >> (np.arange(96) // 6) & 1)[:, None]
            radians = 1.5 * np.sin(step / FPS + episode + np.arange(6))
            state = np.append(radians, step >= 90).astype(np.float32)
            frame = {"observation.images.wrist": 255 - top, "observation.images.top": top}
            frame |= {"observation.state": state, "action": state, "intervention": np.array([30 <= step < 60])}
            dataset.add_frame(frame | {"task": f"task {episode % 2}"})
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    main(*sys.argv[1:])
