"""An arm that goes where it is sent, a mechArm's firmware on a pseudo-terminal, and an operator from a generator."""

import json
import os
import pty
import re
import select
import struct
import subprocess
import threading
import time
import tty
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
from support import BIN

from corrnb.collect import Arm, collect
from corrnb.collect.operator import GO, STOP
from corrnb.recording.logs import read_log
from corrnb.robot import Robot
from corrnb.settings.values import Settings

PATIENCE = 60  # Seconds after which a wait has failed, however busy the machine is.


class ToyArm(Arm):
    """`events` has each target that it was sent, and "hold" for each stop."""

    robot = Robot()
    ranges = np.array([[-90.0] * 6, [90.0] * 6])
    simulated = True

    def __init__(self):
        self.state = np.array([10.0, 20, 30, 0, 0, 0, 0])
        self.events = []
        self.blind = self.blocked = False

    @property
    def sent(self):
        return np.array([event for event in self.events if not isinstance(event, str)]).reshape(-1, len(self.state))

    @property
    def held(self):
        return isinstance(self.events[-1], str)

    def read(self):
        return self.state.copy()

    def send(self, target):
        self.events.append(target.copy())
        if not self.blocked:
            self.state = target.copy()

    def hold(self):
        self.events.append("hold")

    def picture(self, camera):
        picture = np.full((48, 64, 3), 120, np.uint8)
        picture[10:30, int(self.state[0] % 50) :][:, :10] = 250
        return None if self.blind else picture


class SO101:
    """The interface of LeRobot's SO-101 with two cameras. Its gripper stops at 30, as on a block."""

    def __init__(self, use_degrees=True):
        motors = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
        self.positions = {f"{motor}.pos": 100.0 if motor == "gripper" else 10.0 for motor in motors}
        self.action_features = dict.fromkeys(self.positions, float)
        self.observation_features = self.action_features | dict.fromkeys(["wrist", "front"], (48, 64, 3))
        self.config = SimpleNamespace(use_degrees=use_degrees)
        self.is_connected = False

    def connect(self):
        self.is_connected = True

    def disconnect(self):
        self.is_connected = False

    def get_observation(self):
        picture = np.full((48, 64, 3), 120, np.uint8)
        picture[10:30, int(self.positions["shoulder_pan.pos"] / 4) :][:, :10] = 250
        return self.positions | {"front": picture, "wrist": picture[::-1].copy()}

    def send_action(self, action):
        self.positions = {name: max(x, 30) if "gripper" in name else x for name, x in action.items()}


def onward(observation):
    """A policy that turns the first joint by a degree a step, and bends the second along a curve."""
    chunk = np.tile(np.array(observation["state"], float), (5, 1))
    chunk[:, 0] += np.arange(1, 6)
    chunk[:, 1] = 20 + 8 * np.sin((chunk[:, 0] - 10) / 6)
    return chunk


class Person:
    """Presses what `script(person)` yields, one input a tick, and then the stop key. `view` is what they see."""

    def __init__(self, script):
        self.script = script(self)

    def __call__(self, view):
        self.view = view
        return [next(self.script, STOP)]

    def until(self, condition, key=""):
        deadline = time.monotonic() + PATIENCE
        while not (self.view.mode == condition if isinstance(condition, str) else condition()):
            assert time.monotonic() < deadline, self.view
            yield key

    def starts(self):
        while self.view.mode == "ready":
            yield GO


def session(arm, policy, script, out, **options):
    """The result, the log and the rows of a session's last run."""
    options = {"real_time": False, "check": False} | options
    run = collect(arm, policy, operator=Person(script), out=out, **options)[-1]
    return SimpleNamespace(
        result=json.loads((run / f"{run.name}.json").read_text()),
        log=read_log(run / "log.jsonl", Settings()),
        rows=[row.split(",") for row in (run / "recording/states.csv").read_text().splitlines()],
    )


@contextmanager
def collecting(folder, *words):
    """The running command, and the address of its page."""
    environment = os.environ | {"BROWSER": "true"}
    words = [BIN / "corrnb", "collect", *words]
    with subprocess.Popen(words, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, next(found[0] for line in process.stderr if (found := re.search(r"http://127\S+", line)))
        finally:
            process.kill()


def outcomes(root):
    return [json.loads(path.read_text())["outcome"] for path in sorted(root.glob("*/pi05_*.json"))]


class Firmware:
    """Answers reads unless `silent`, and other commands if it `acknowledges`. `heard` has (command, data) pairs."""

    def __init__(self, acknowledges=False):
        self.line, self.end = pty.openpty()
        tty.setraw(self.end)
        self.port = os.ttyname(self.end)
        self.angles = struct.pack(">6h", 1000, 2000, 3000, 0, 0, 0)
        self.acknowledges = acknowledges
        self.silent = self.closed = False
        self.to_lose = 0  # Replies to reads.
        self.heard = []
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def of(self, command):
        return [data for kind, data in self.heard if kind == command]

    def serve(self):
        unread = b""
        while (ready := select.select([self.line], [], [], 0.05)[0]) or not self.closed:
            unread += os.read(self.line, 4096) if ready else b""
            while len(unread) > 2 and len(unread) >= (size := unread[2] + 3):
                frame, unread = unread[:size], unread[size:]
                assert frame[:2] == b"\xfe\xfe" and frame[-1] == 0xFA
                self.answer(frame[3], frame[4:-1])

    def answer(self, command, data):
        self.heard.append((command, data))
        if command == 0x22:
            self.angles = data[:12]
        reply = self.angles if command == 0x20 else b"\x01" if self.acknowledges else None
        if command == 0x20 and self.to_lose:
            self.to_lose -= 1
        elif reply and not self.silent:
            os.write(self.line, bytes([0xFE, 0xFE, len(reply) + 2, command, *reply, 0xFA]))

    def close(self):
        self.closed = True
        self.thread.join()
        os.close(self.line)
        os.close(self.end)
