"""LeRobot's own SO101Follower and SO101Leader on simulated servos, through `corrnb collect` with LeRobot's flags."""

import gc
import json
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from lerobot.cameras.opencv import OpenCVCamera
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig
from servos import BLOCK, Lenses, Servos, write_calibration
from stand_ins import Person

import corrnb
from corrnb.cli.main import main
from corrnb.collect import LeRobotArm, collect
from corrnb.collect.operator import GO, PAUSE


class Seated(Person):
    """A script in the place of the page."""

    def close(self):
        pass

    def finish(self, view):
        self.view = view

    def waits(self, seconds, each=lambda t: None):
        began = time.monotonic()
        while (t := time.monotonic() - began) < seconds:
            each(t)
            yield ""


class Desk:
    """A follower, a leader and two cameras."""

    def __init__(self, folder, stack):
        self.folder = folder
        self.follower = stack.enter_context(closing(Servos()))
        self.leader = stack.enter_context(closing(Servos((-40, 10, 0, 0, 0, 60), loaded=False)))
        self.lenses = Lenses(folder, self.follower)
        self.patch = stack.enter_context(pytest.MonkeyPatch.context())
        self.patch.chdir(folder)
        self.patch.setattr(OpenCVCamera, "_read_from_hardware", lambda camera: self.lenses.read(camera))
        self.patch.setattr(OpenCVCamera, "_configure_capture_settings", lambda camera: None)  # A file takes none.
        write_calibration(folder, "mine")
        (folder / "settings.ini").write_text("[corrnb]\nimage_side = 64\n")  # The cameras' own size.

    def collect(self, script, *words):
        self.patch.setattr("corrnb.collect.session._screen", lambda *_: Seated(script))
        flags = {"robot.type": "so101_follower", "robot.port": self.follower.port, "robot.cameras": self.lenses.flag}
        flags |= {"teleop.type": "so101_leader", "teleop.port": self.leader.port}
        for device in ("robot", "teleop"):
            flags |= {f"{device}.id": "mine", f"{device}.calibration_dir": self.folder}
        return main(["collect", *(f"--{name}={value}" for name, value in flags.items()), *map(str, words)])

    def lead(self, person, seconds, grips=True):
        """Takes over, swings the leader, and closes its gripper half way through."""
        yield from person.until(lambda: person.view.mode == "correct" and not person.view.message)
        yield from person.until(lambda: not self.leader.powered)
        start = self.leader.state

        def swing(t):
            moved = start + np.sin(2 * np.pi * t / seconds) * np.array([9, 7, 8, 5, 4, 0])
            self.leader.put(np.append(moved[:5], 5 if grips and 0.3 < t / seconds < 0.8 else 60))

        yield from person.waits(seconds, swing)


@pytest.fixture
def desk(tmp_path):
    with ExitStack() as stack:
        yield Desk(tmp_path, stack)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Demonstrations with the leader, as a LeRobot dataset, and a small ACT that lerobot-train makes of them."""
    folder = tmp_path_factory.mktemp("trained")

    def script(person):
        for _ in range(2):
            yield from person.starts()
            yield from person.waits(0.2)
            yield from desk.lead(person, 4)
            yield "y"
            yield ""

    with ExitStack() as stack:
        desk = Desk(folder, stack)
        assert desk.collect(script, "--runs", 2, "--dataset.repo_id=me/demos", "--dataset.single_task=wave") == 0
        assert main(["build", "--dataset", "demos", "--no-report"]) == 0
        assert main(["export", "--dataset", "demos", "--format", "lerobot-v3", "--out", "demos"]) == 0
    options = {"dataset.repo_id": "me/demos", "dataset.root": folder / "demos", "output_dir": folder / "act"}
    options |= {"steps": 20, "batch_size": 4, "num_workers": 0}
    policy = {"type": "act", "device": "cpu", "push_to_hub": "false", "pretrained_backbone_weights": "null"}
    policy |= {"dim_model": 32, "dim_feedforward": 64, "n_encoder_layers": 1, "chunk_size": 30, "n_action_steps": 20}
    options |= {f"policy.{name}": value for name, value in policy.items()}
    words = [sys.executable, "-m", "lerobot.scripts.lerobot_train", *(f"--{k}={v}" for k, v in options.items())]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def test_a_checkpoint_is_rewound_and_corrected_through_every_fault_and_the_run_trains(desk, trained):
    follower, lenses = desk.follower, desk.lenses

    def halts_and_goes_on(person, said, mend):
        yield from person.until(lambda: said in person.view.message and person.view.mode == "wait")
        yield from person.waits(0.2)
        sent = len(follower.goals)
        yield from person.waits(0.3)
        assert len(follower.goals) == sent and follower.powered
        mend()
        yield from person.until("model", GO)
        yield from person.until(lambda: len(follower.goals) > sent + 10)

    def script(person):
        yield from person.starts()
        yield from person.until(lambda: len(follower.goals) > 40)
        follower.to_garble = 4
        yield from person.until(lambda: len(follower.goals) > 60)
        assert person.view.mode == "model" and not follower.to_garble
        lenses.unplugged.add("wrist")
        yield from halts_and_goes_on(person, "camera 'wrist'", lenses.unplugged.clear)
        follower.silent = True
        yield from halts_and_goes_on(person, "The arm", lambda: setattr(follower, "silent", False))
        yield from ["b"] * 12  # All the way back, over both faults.
        yield from person.until("wait")
        assert "Put back" in person.view.message
        yield from person.until(lambda: np.abs(desk.leader.state - follower.state)[:5].max() < 4)
        sent = len(follower.goals)
        yield "c"
        yield from desk.lead(person, 4)
        assert np.abs(np.diff([goal[:5] for _, goal in follower.goals[sent - 1 : sent + 5]], axis=0)).max() < 3
        yield from [GO, *[""] * 30, "y"]

    checkpoint = trained / "act/checkpoints/last/pretrained_model"
    words = [f"--policy.path={checkpoint}", "--robot.max_relative_target=50.0", "--strategy.type=dagger"]
    assert desk.collect(script, *words, "--runs", 1, "--task=wave") == 0
    gc.collect()
    assert follower.powered and not follower.went_limp and not desk.leader.powered

    built = corrnb.build("corrected", report=False)
    ((stem, row),) = built.index.items()
    meta = built.dataset.episode(stem).meta
    assert row["used"] and row["rewinds"] and (meta["policy"], meta["fps"]) == ("act/000020", 30)
    assert "seam_jump" not in [found["code"] for found in row["findings"]]
    merging = ["export", "--dataset", "corrected", "--with", str(trained / "demos")]
    assert main(merging) == 0 and main([*merging, "--format", "lerobot-v3", "--out", "all"]) == 0
    merged = LeRobotDataset("me/all", root="all")
    assert merged.num_episodes == 3 and len(merged.meta.camera_keys) == 2
    grips = np.array([merged.hf_dataset[name][:] for name in ("observation.state", "action")])[..., 5].min(axis=1)
    assert grips == pytest.approx([BLOCK, 5], abs=1), "The action squeezes."


def test_a_checkpoint_of_another_arm_is_refused_before_anything_is_connected(desk, trained, capsys):
    checkpoint = trained / "act/checkpoints/last/pretrained_model"
    desk.lenses.flag = desk.lenses.flag.replace("wrist: ", "side: ")
    assert desk.collect(None, f"--policy.path={checkpoint}") == 2 and "--rename_map" in capsys.readouterr().err
    assert main(["collect", "--robot", "sim", f"--policy.path={checkpoint}"]) == 2
    assert "has 6 columns" in capsys.readouterr().err and not desk.follower.powered
    renaming = json.dumps({"observation.images.side": "observation.images.wrist"})

    def script(person):
        yield from person.starts()
        yield from person.until(lambda: desk.follower.goals)

    assert desk.collect(script, f"--policy.path={checkpoint}", f"--rename_map={renaming}") == 0


def test_a_lagging_arm_is_never_pulled_back_and_pauses_do_not_sink_it(desk):
    Path("mine.py").write_text(
        "import numpy as np\n"
        "def onward(seen):\n"
        "    return seen['state'] - [0, 0, 2.5, 0, 0, 0] + np.outer(np.arange(1, 16), [0.9, 0, 0, 0, 0, 0])\n"
    )
    follower = desk.follower
    desk.lenses.slow.add("wrist")

    def script(person):
        yield from person.starts()
        yield from person.until(lambda: follower.state[0] > 30)
        assert np.diff([goal[0] for _, goal in follower.goals]).min() >= 0
        yield "c"
        yield from person.waits(0.3)
        before = follower.goals[-1][1][2]
        for _ in range(3):
            yield from ["Q", PAUSE]
            yield from person.waits(0.3)
            yield from [GO, "Q", "", ""]
        assert follower.goals[-1][1][2] == pytest.approx(before, abs=0.3)

    assert desk.collect(script, "--policy", "python:mine:onward") == 0


def test_the_torque_stays_on_through_sessions_and_for_a_robot_that_was_connected(desk):
    desk.follower.memory[:, 40] = 1
    assert desk.collect(lambda person: iter([""] * 5)) == 0
    gc.collect()
    assert desk.follower.powered and not desk.follower.went_limp

    robot = SO101Follower(SO101FollowerConfig(desk.follower.port, id="mine", calibration_dir=desk.folder))
    robot.connect()
    robot.observation_features["front"] = (48, 64, 3)
    desk.follower.went_limp = 0
    arm = LeRobotArm(robot)
    assert arm.ranges[1].round().tolist() == [105] * 5
    collect(arm, None, operator=Person(lambda person: iter([""] * 5)))
    del robot, arm
    gc.collect()
    assert desk.follower.powered and not desk.follower.went_limp


def test_a_port_that_is_not_there_is_refused(desk, capsys):
    desk.follower.port = desk.folder / "ttyACM0"
    assert desk.collect(None) == 2 and "robot cannot be connected" in capsys.readouterr().err
