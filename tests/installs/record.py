"""record.py FOLDER: records six seconds of a scripted arm, as a policy client would."""

import sys

import numpy as np

import corrnb

START, FPS = 1_800_000_000.0, 30


def main(folder):
    with corrnb.Recorder(folder, fps=FPS, task="slide the square", simulated=True) as recorder:
        recorder.stage("model", START)
        recorder.gripper(False, START)
        for tick in range(6 * FPS):
            now = START + tick / FPS
            picture = np.full((120, 240, 3), 120, np.uint8)
            picture[50:80, tick : tick + 30] = (200, 30, 30)
            recorder.frame(picture, now)
            recorder.joints(30 * np.sin(0.7 * tick / FPS + np.arange(6)), now)
            if tick == 4 * FPS:
                recorder.gripper(True, now)
        recorder.outcome("success")


if __name__ == "__main__":
    main(sys.argv[1])
