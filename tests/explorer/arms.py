"""Two arms with two cameras."""

import numpy as np
from lerobot_data import ROWS, write_lerobot
from support import sweep

NAMES = ["left_0", "left_1", "left_gripper", "right_0", "right_1", "right_gripper"]
CAMERAS = {"top": 0, "wrist": 20_000}  # What each adds to its barcodes.


def states(scale=1.0):
    """Nine seconds, with a pause from 3 s to 6 s. One gripper closes slowly before it, and the other at once after."""
    t = np.arange(ROWS) / 30
    joints = scale * sweep(np.interp(t, [0, 3, 6, 10], [0, 3, 3, 7]), 4)
    return np.column_stack([joints[:, :2], np.interp(t, [0.5, 1.5], [100, 0]), joints[:, 2:], t > 8])


def two_arms(root, version="v2.1", scale=1.0):
    """Two episodes. The second one's barcodes start at 1000."""

    def columns(number):
        return dict.fromkeys(["observation.state", "action"], states(scale * (1 + number / 10)))

    return write_lerobot(root, version, cameras=list(CAMERAS), columns=columns, names=NAMES)
