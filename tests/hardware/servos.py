"""An SO-101's six Feetech servos on a pseudo-terminal, and its cameras: simulated, with a real arm's flaws."""

import json
import os
import pty
import select
import threading
import time
import tty
from collections import deque

import av
import cv2
import numpy as np

MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
LOW, HIGH, MIDDLE, TICKS = 848, 3248, 2048, 4095 / 360  # The calibrated range, and the ticks in a degree.
READ, WRITE, SYNC_READ, SYNC_WRITE = 2, 3, 0x82, 0x83
TORQUE, GOAL, POSITION = 40, 42, 56
LAG, SAG, BLOCK = 0.15, 2.5, 25  # Seconds; degrees at the elbow; where the gripper stalls, of 100.


def as_ticks(state):
    return np.append(MIDDLE + np.multiply(state[:5], TICKS), LOW + state[5] * (HIGH - LOW) / 100)


def as_state(ticks):
    return np.append((ticks[:5] - MIDDLE) / TICKS, 100 * (ticks[5] - LOW) / (HIGH - LOW))


def write_calibration(folder, name):
    ranges = {"drive_mode": 0, "homing_offset": 0, "range_min": LOW, "range_max": HIGH}
    (folder / f"{name}.json").write_text(
        json.dumps({motor: {"id": at, **ranges} for at, motor in enumerate(MOTORS, 1)})
    )


class Servos:
    """`goals` has each target with its time. The next `to_garble` replies are spoilt; none comes while `silent`."""

    def __init__(self, state=(0, 0, 0, 0, 0, 60), loaded=True):
        self.line, self.end = pty.openpty()
        tty.setraw(self.end)
        self.port = os.ttyname(self.end)
        self.ticks = as_ticks(state)
        self.loaded = loaded
        self.memory = np.zeros((6, 128), np.uint8)
        for register, values in {3: 777, 9: LOW, 11: HIGH, GOAL: self.ticks}.items():
            self.words(register)[:] = values
        self.goals, self.went_limp = [], 0
        self.to_garble, self.silent, self.closed = 0, False, False
        self.time = time.monotonic()
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def words(self, register):
        return np.ndarray(6, "<u2", self.memory, register, (128,))

    @property
    def state(self):
        return as_state(self.ticks)

    @property
    def powered(self):
        return bool(self.memory[:, TORQUE].all())

    def put(self, state):
        """A hand moves it, which it can only while it is limp."""
        if not self.powered:
            self.ticks = as_ticks(state)

    def advance(self):
        seconds, self.time = time.monotonic() - self.time, time.monotonic()
        rest = self.words(GOAL).astype(float)
        if self.loaded:
            rest[2] += SAG * TICKS
            rest[5] = max(rest[5], as_ticks([0] * 5 + [BLOCK])[5])
        if self.powered:
            self.ticks = self.ticks + (rest - self.ticks) * (1 - np.exp(-seconds / LAG))
        self.words(POSITION)[:] = self.ticks.round()

    def serve(self):
        unread = b""
        while not self.closed:
            unread += os.read(self.line, 4096) if select.select([self.line], [], [], 0.01)[0] else b""
            self.advance()
            while len(unread) > 3 and len(unread) >= (size := unread[3] + 4):
                packet, unread = unread[:size], unread[size:]
                assert packet[:2] == b"\xff\xff" and sum(packet[2:]) & 255 == 255
                self.obey(packet[2], packet[4], packet[5:-1])

    def store(self, servo, register, data):
        self.went_limp += register == TORQUE and self.powered and not data[0]
        self.memory[servo - 1, register : register + len(data)] = list(data)

    def reply(self, servos, register=0, length=0):
        bodies = [bytes([servo, length + 2, 0, *self.memory[servo - 1, register:][:length]]) for servo in servos]
        spoilt = bool(self.to_garble)
        self.to_garble -= spoilt
        if not self.silent:
            os.write(self.line, b"".join(b"\xff\xff" + body + bytes([~sum(body) + spoilt & 255]) for body in bodies))

    def obey(self, servo, instruction, data):
        if instruction == SYNC_READ:
            self.reply(data[2:], data[0], data[1])
        elif instruction == SYNC_WRITE:
            for at in range(2, len(data), data[1] + 1):
                self.store(data[at], data[0], data[at + 1 : at + 1 + data[1]])
            if data[0] == GOAL:
                self.goals.append((time.monotonic(), as_state(self.words(GOAL).astype(float))))
        elif instruction == READ:
            self.reply([servo], *data)
        else:
            if instruction == WRITE:
                self.store(servo, data[0], data[1:])
            self.reply([servo])

    def close(self):
        self.closed = True
        self.thread.join()
        os.close(self.line)
        os.close(self.end)


class Lenses:
    """What LeRobot's OpenCV cameras see of these servos: a line for the arm, a tenth of a second late."""

    def __init__(self, folder, servos, size=(64, 48)):
        self.servos, self.size = servos, size
        self.unplugged, self.slow = set(), set()
        self.seen = {name: deque(maxlen=4) for name in ("front", "wrist")}
        self.table = np.random.default_rng(0).integers(110, 150, (size[1], size[0], 3), np.uint8)
        for name in self.seen:  # OpenCV must have something to open.
            with av.open(folder / f"{name}.mp4", "w") as video:
                stream = video.add_stream("mpeg4", 30, width=size[0], height=size[1])
                video.mux(stream.encode(av.VideoFrame.from_ndarray(self.table)) + stream.encode(None))
        each = (f"{name}: {{type: opencv, index_or_path: {folder / name}.mp4, fps: 30, " for name in self.seen)
        self.flag = "{" + ", ".join(f"{one}width: {size[0]}, height: {size[1]}, warmup_s: 0}}" for one in each) + "}"

    def read(self, camera):
        """Takes the place of the one method with which LeRobot's camera reads its device."""
        name = str(camera.index_or_path).rpartition("/")[2].removesuffix(".mp4")
        if name in self.unplugged:
            raise RuntimeError("The read failed.")
        period = 0.15 if name in self.slow else 1 / 30
        time.sleep(period - time.monotonic() % period)
        self.seen[name].append(self.servos.state)
        pan, lift, elbow = self.seen[name][0][:3]
        width, height = self.size
        tip = round(width * (0.5 + pan / 80)), round(height * (0.5 + (lift + elbow) / 120))
        return cv2.line(self.table.copy(), (width // 2, 0), tip, (20, 20, 220), 1 + width // 30)
