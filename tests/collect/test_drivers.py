"""The real pymycobot on a pseudo-terminal, a server that openpi's client talks to, and LeRobot's interface."""

import re
import struct
import threading
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from openpi_client import msgpack_numpy
from openpi_client.websocket_client_policy import WebsocketClientPolicy
from stand_ins import Firmware, ToyArm, onward, session
from support import write_video
from websockets.sync.server import serve

import corrnb
from corrnb.collect import LeRobotArm, MyCobotArm
from corrnb.collect.openpi import OpenPiPolicy
from corrnb.collect.operator import GO

READ, MOVE, GRIP, HALT, FRESH = 0x20, 0x22, 0x66, 0x29, 0x16


@pytest.fixture
def server():
    """Speaks as openpi's does, with openpi's own codec. It does what is first in `troubles` in place of an answer."""
    state = SimpleNamespace(requests=[], troubles=[], metadata={"name": "pi05_round_1"})

    def answer(connection):
        connection.send(msgpack_numpy.packb(state.metadata))
        for message in connection:
            state.requests.append(message)
            if state.troubles:
                if (trouble := state.troubles.pop()) == "hang":
                    continue
                if trouble == "error":
                    connection.send("Traceback (most recent call last):\nKeyError: 'wrist_image'\n")
                return connection.close(1011)
            actions = onward(msgpack_numpy.unpackb(message)).astype(np.float32)
            connection.send(msgpack_numpy.packb({"actions": actions, "policy_timing": {"infer_ms": np.float32(3)}}))

    with serve(answer, "127.0.0.1", 0, compression=None, max_size=None) as running:
        threading.Thread(target=running.serve_forever).start()
        state.address = f"ws://127.0.0.1:{running.socket.getsockname()[1]}"
        yield state


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    path = tmp_path_factory.mktemp("camera") / "red.mp4"
    write_video(path, [np.full((16, 16, 3), (200, 30, 30), np.uint8)] * 2000)
    return {"top": str(path)}


def test_our_request_is_openpi_client_s_byte_for_byte(server):
    image = np.random.default_rng(0).integers(0, 255, (480, 640, 3), np.uint8)[..., ::-1]
    observation = {"image": image, "state": np.arange(7, dtype=np.float32), "prompt": "積み木"}
    theirs = WebsocketClientPolicy(server.address)
    with closing(OpenPiPolicy(server.address)) as ours, closing(theirs._ws):
        assert np.array_equal(ours(observation)["actions"], theirs.infer(observation)["actions"])
    assert server.requests[0] == server.requests[1]


def test_a_server_s_description_is_held_against_the_arm_before_it_is_connected(server, tmp_path):
    arm = ToyArm()
    arm.connect = lambda clock: pytest.fail("The arm was connected.")
    server.metadata["description"] = replace(arm.robot.description, fps=30).to_json()
    with pytest.raises(corrnb.Refusal, match="Set fps = 30"):
        session(arm, server.address, lambda person: iter([GO, "y"]), tmp_path, fps=10)
    run = session(ToyArm(), server.address, lambda person: iter([GO, "y"]), tmp_path)
    assert run.result["policy"] == "pi05_round_1" and run.result["description"]["fps"] == 30


def test_a_server_that_states_only_its_rate_and_columns_is_followed_or_refused(server, tmp_path):
    server.metadata = {"fps": 25, "columns": list(ToyArm.robot.names)}
    run = session(ToyArm(), server.address, lambda person: iter([GO, "y"]), tmp_path)
    assert run.result["description"]["fps"] == 25 and re.fullmatch(r"127[\d.:]+ at [\d: -]+", run.result["policy"])
    server.metadata["columns"].pop()
    with pytest.raises(corrnb.Refusal, match="has 6 columns"):
        session(ToyArm(), server.address, lambda person: iter([GO, "y"]), tmp_path)


def test_a_server_that_hangs_once_is_asked_again(server, tmp_path):
    def script(person):
        server.troubles.append("hang")
        yield from person.starts()
        yield from person.until(lambda: "did not answer" in person.view.message)
        yield from person.until(lambda: arm.events, GO)

    arm = ToyArm()
    session(arm, server.address, script, tmp_path, real_time=True, patience=0.3)


def test_a_server_that_comes_back_with_another_policy_is_not_played(server):
    with closing(OpenPiPolicy(server.address)) as policy:
        policy.close()
        server.metadata["name"] = "pi05_round_2"
        for _ in range(2):
            with pytest.raises(RuntimeError, match="now serves another policy"):
                policy({"state": np.zeros(7)})
    assert not server.requests


@pytest.mark.parametrize("trouble, said", [("error", "KeyError: 'wrist_image'"), ("gone", "was lost")])
def test_a_server_s_trouble_holds_the_arm_and_going_on_connects_again(server, tmp_path, trouble, said):
    arm = ToyArm()

    def script(person):
        yield GO
        server.troubles.append(trouble)
        yield from person.until("wait")
        assert said in person.view.message and arm.held and arm.state[0] == 15
        yield from [GO, ""]
        assert arm.state[0] == 17

    assert session(arm, server.address, script, tmp_path).result["policy"] == "pi05_round_1"
    assert list(msgpack_numpy.unpackb(server.requests[0])) == ["image", "state", "prompt"]


def test_an_address_that_is_no_websocket_s_is_refused():
    with pytest.raises(corrnb.Refusal, match="no openpi server"):
        OpenPiPolicy("ws://")


@pytest.mark.parametrize("model, acknowledges", [("mecharm", False), ("mycobot", True)])
def test_an_arm_moves_only_once_confirmed_and_its_gripper_stalls_no_reading(tmp_path, camera, model, acknowledges):
    def script(person):
        yield from person.until(lambda: "real arm will move" in person.view.message)
        yield from "qzbh"
        assert {command for command, _ in firmware.heard} == {FRESH, READ}
        assert person.view.pictures["top"][0, 0, 0] > 150
        yield from person.starts()
        yield from person.until(lambda: person.view.state[0] >= 14)
        yield from ["c", "z"]
        yield from person.until(lambda: person.view.state[6] == 1)
        yield "b"
        yield from person.until("wait")
        yield "b"
        yield from person.until("wait")

    with closing(Firmware(acknowledges)) as firmware:
        run = session(MyCobotArm(firmware.port, model, camera), onward, script, tmp_path, real_time=True, segment=60)
    assert firmware.of(GRIP) == [bytes([closed, 80, 1]) for closed in (0, 1, 0)], "Each is written once."
    assert struct.unpack(">6h", firmware.angles) == (1000, 2000, 3000, 0, 0, 0)
    assert [command for command, _ in firmware.heard if command != READ][-1] == HALT
    assert not run.log.unfinished and "simulated" not in run.result
    assert all(row[3] for row in run.rows if row[1] == "actual"), "No read failed."


def test_a_mecharm_gets_under_20_messages_a_second_and_lost_replies_leave_no_gap(tmp_path, camera):
    def script(person):
        yield from person.starts()
        yield from person.until(lambda: len(firmware.of(MOVE)) > 5)
        firmware.to_lose = 2
        yield from person.until(lambda: len(firmware.of(MOVE)) > 15)
        assert person.view.mode == "model" and not firmware.to_lose
        firmware.silent = True
        yield from person.until(lambda: "does not answer" in person.view.message and firmware.of(HALT))

    with closing(Firmware()) as firmware:
        began = time.monotonic()
        run = session(MyCobotArm(firmware.port, cameras=camera), onward, script, tmp_path, real_time=True)
    commands = [command for command, _ in firmware.heard]
    assert len(commands) < 20 * (time.monotonic() - began) and MOVE not in commands[commands.index(HALT) :][2:]
    assert np.diff([float(row[0]) for row in run.rows if row[1] == "actual" and row[3]]).max() < 1


def test_a_missing_port_or_camera_is_refused(tmp_path, camera):
    with pytest.raises(corrnb.Refusal, match="port .* cannot be opened"):
        session(
            MyCobotArm(str(tmp_path / "ttyUSB0"), cameras=camera),
            None,
            lambda person: iter(()),
            tmp_path,
            real_time=True,
        )
    with closing(Firmware()) as firmware, pytest.raises(corrnb.Refusal, match="camera 'top' cannot be opened"):
        arm = MyCobotArm(firmware.port, cameras={"top": str(tmp_path / "video0")})
        session(arm, None, lambda person: iter(()), tmp_path, real_time=True)


class TwoArms:
    """The interface of a LeRobot `Robot`. Its grippers stop at 30, as on a block."""

    def __init__(self):
        motors = [f"{side}_{motor}.pos" for side in ("left", "right") for motor in (*"abcde", "gripper")]
        self.positions = {name: 100.0 if "gripper" in name else 10.0 for name in motors}
        self.action_features = dict.fromkeys(motors, float)
        self.observation_features = self.action_features | {"front": (48, 64, 3), "front_depth": (48, 64, 1)}
        self.config = SimpleNamespace(disable_torque_on_disconnect=True)
        self.is_connected = self.limp = False

    def connect(self):
        self.is_connected = True

    def disconnect(self):
        self.is_connected, self.limp = False, self.config.disable_torque_on_disconnect

    def get_observation(self):
        return self.positions | {"front": np.full((48, 64, 3), 120, np.uint8)}

    def send_action(self, action):
        self.action = action
        self.positions = {name: max(x, 30) if "gripper" in name else x for name, x in action.items()}


def test_a_lerobot_robot_s_run_builds_with_no_option_and_it_keeps_its_grip(project):
    robot = TwoArms()
    arm = LeRobotArm(robot, "-45:45")
    arm.simulated = True  # So that the test need not wait for real seconds.
    session(arm, None, lambda person: iter(["c", *"q" * 25, "m", *"w" * 10, "x", *[""] * 5, "y"]), project.runs)
    (episode,) = project.build().dataset.episodes()
    last = dict(zip(episode.meta["state_names"], episode.arrays("state")["state"][-1].tolist(), strict=True))
    assert (last["left_a.pos"], last["right_e.pos"], last["left_gripper.pos"]) == (45, 30, 0)
    assert last["right_gripper.pos"] == pytest.approx(0.7)
    assert robot.action["right_gripper.pos"] == 0 and not robot.is_connected and not robot.limp


def test_a_lerobot_robot_that_cannot_be_rewound_or_has_odd_limits_is_refused():
    robot = TwoArms()
    for limits in ("90", "45:-45", "-45:45,0:1", "a:b", "-inf:inf", None):
        with pytest.raises(corrnb.Refusal, match="joint limits"):
            LeRobotArm(robot, limits)
    robot.action_features["x.vel"] = float
    with pytest.raises(corrnb.Refusal, match="'x.vel' are not positions"):
        LeRobotArm(robot, "-45:45")
