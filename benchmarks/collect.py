"""How evenly `corrnb collect` sends its commands, and how soon it stops. It runs in LeRobot's environment.

LeRobot's SO101Follower and SO101Leader are on simulated servos, with two simulated cameras of 640 × 480 at 30 Hz. The
policy thinks for 0.2 s about each chunk of a second, and a client takes every picture of the operator's page.
"""

import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
from lerobot.cameras.opencv import OpenCVCamera
from websockets.sync.client import connect

from corrnb.cli.main import main

sys.path.append(str(Path(__file__).parents[1] / "tests/hardware"))
from servos import Lenses, Servos, write_calibration

SECONDS, STOPS = 30, 20


def policy(observation):
    time.sleep(0.2)
    chunk = np.tile(observation["state"] - [0, 0, 2.5, 0, 0, 0], (30, 1))
    chunk[:, 0] = 15 * np.sin(time.monotonic() + np.arange(30) / 30)
    return chunk


def operate(address, follower):
    with connect(address.replace("http", "ws", 1) + "/socket", proxy=None) as page:

        def watch(seconds, key=""):
            if key:
                page.send(key)
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                page.recv()
                page.send("")

        watch(2)
        watch(3, "Enter")
        first = len(follower.goals)
        watch(SECONDS)
        times = np.array([when for when, _ in follower.goals[first:]])
        late = []
        for _ in range(STOPS):
            time.sleep(np.random.default_rng(len(late)).uniform(0, 1 / 30))  # Anywhere between two ticks.
            pressed = time.monotonic()
            watch(0.4, "Space")
            late.append(follower.goals[-1][0] - pressed)
            watch(1, "Enter")
        print(f"Commands in a second: {(len(times) - 1) / np.ptp(times):.2f}")
        print(f"Longest gap: {30 * np.diff(times).max():.2f} ticks, in {SECONDS} s")
        print(f"The last command leaves at most {1000 * max(*late, 0):.0f} ms after the key, in {STOPS} stops")
        page.send("Escape")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as tmp, closing(Servos()) as follower, closing(Servos(loaded=False)) as leader:
        write_calibration(Path(tmp), "mine")
        lenses = Lenses(Path(tmp), follower, (640, 480))
        flags = {"robot.type": "so101_follower", "robot.port": follower.port, "robot.cameras": lenses.flag, "out": tmp}
        flags |= {"teleop.type": "so101_leader", "teleop.port": leader.port, "policy": "python:__main__:policy"}
        for device in ("robot", "teleop"):
            flags |= {f"{device}.id": "mine", f"{device}.calibration_dir": tmp}
        with (
            patch.object(OpenCVCamera, "_read_from_hardware", lambda camera: lenses.read(camera)),
            patch.object(OpenCVCamera, "_configure_capture_settings"),
            patch(
                "webbrowser.open", lambda address: threading.Thread(target=operate, args=(address, follower)).start()
            ),
        ):
            sys.exit(main(["collect", *(f"--{name}={value}" for name, value in flags.items())]))
