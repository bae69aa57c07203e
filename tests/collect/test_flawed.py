"""Collecting on an arm that sags, trails and loses replies, and beside a leader."""

import threading
import tracemalloc

import numpy as np
import pytest
from stand_ins import PATIENCE, ToyArm, onward, session
from support import codes

from corrnb.collect import SimulatedArm, collect
from corrnb.collect.arm import Leader
from corrnb.collect.operator import GO, PAUSE, STOP, Steer
from corrnb.collect.screen import overlay
from corrnb.simulation.task import FlawedPolicy
from corrnb.simulation.world import BLOCK


def turning(observation):
    """It goes on from the state that it is shown, as a trained policy does."""
    chunk = np.tile(np.array(observation["state"], float) - [0, 1, 2.5, 0, 0, 0, 0], (5, 1))
    chunk[:, 0] += 4 * np.arange(1, 6) - 3
    return chunk


def commands(run, stage):
    return np.array([row[3:9] for row in run.rows if row[1:3] == ["command", stage]], float)


@pytest.mark.parametrize("late", [0, 3])
def test_a_rewind_arrives_in_mid_motion_and_the_overlay_then_shows_nothing(tmp_path, late):
    arm = SimulatedArm(size=(160, 120), cameras=("top",), late=late)

    def script(person):
        yield from [GO, *[""] * 16, "b"]
        yield from person.until("wait")
        yield from [""] * 6
        assert overlay(person.view.pictures["top"], person.view.earlier["top"], 30)[1] == 0

    run = session(arm, turning, script, tmp_path, segment=1)
    ((start, _),) = run.log.windows
    then = [row[3:9] for row in run.rows[1:] if row[1] == "actual" and float(row[0]) <= start][-1]
    assert not run.log.unfinished and np.abs(arm.world.state[:6] - np.array(then, float)).max() < 0.4


def test_a_gripper_squeezes_on_across_a_seam(project):
    arm = SimulatedArm(seed=1, size=(32, 24), cameras=("top",))

    def script(person):
        yield GO
        yield from person.until(lambda: arm.world.block[2] > 0.05)
        yield from [*[""] * 8, "b"]
        yield from person.until("wait")
        assert arm.world.held
        yield from ["c", *["q", ""] * 5, "y"]

    session(arm, FlawedPolicy(arm.world), script, project.runs, segment=0.5)
    episode = project.build().dataset.episode("pi05_sim_0001")
    (seam,), arrays = np.flatnonzero(episode.timeline().after_seam), episode.arrays("state", "actions")
    assert arrays["state"][seam, 6] < 0.7 and (arrays["actions"][seam - 2 : seam + 2, 6] == 1).all()


def test_pauses_do_not_sink_the_arm_and_no_chunk_pulls_it_back(tmp_path):
    script = [GO, *[""] * 17, "c", *[PAUSE, *[""] * 6, GO, ""] * 4]
    run = session(SimulatedArm(size=(32, 24), cameras=("top",)), turning, lambda person: iter(script), tmp_path)
    assert np.diff(commands(run, "model")[:, 0]).min() >= 0 and np.ptp(commands(run, "correct"), axis=0).max() == 0


def test_a_garbled_send_is_tried_again_and_a_dead_bus_is_named(tmp_path):
    arm, faults = ToyArm(), [True]
    send = arm.send
    arm.send = lambda target: (_ for _ in ()).throw(ConnectionError()) if faults and faults.pop() else send(target)

    def script(person):
        yield from [GO, *[""] * 5]
        assert arm.sent[:3, 0].tolist() == [11, 12, 13]
        faults.extend([True] * 50)
        yield from person.until("wait")
        assert "takes no command" in person.view.message

    assert session(arm, onward, script, tmp_path).result["outcome"] == "stopped"


@pytest.mark.parametrize("speed", [15, 20])
def test_no_jog_key_goes_dead_at_a_low_speed(tmp_path, speed):
    arm = ToyArm()
    arm.state[0] = 0.1  # Sums with this are rounded either way.
    session(arm, None, lambda person: iter(["c", *["q", ""] * 40, ""]), tmp_path, speed=speed)
    assert arm.state[0] == pytest.approx(80.1)


@pytest.mark.parametrize("stand_still", [False, True])
def test_the_next_chunk_is_asked_for_while_the_arm_moves(tmp_path, stand_still):
    arm, ticked, moved_meanwhile, resets = ToyArm(), threading.Semaphore(0), [], []

    def slow(observation):
        while ticked.acquire(blocking=False):
            pass
        before = len(arm.sent)
        for _ in range(3):
            ticked.acquire(timeout=PATIENCE)
        moved_meanwhile.append(len(arm.sent) - before > 1)
        return observation["state"] + np.outer(np.arange(1, 13) / 2, np.eye(7)[0])

    def script(person):
        yield from person.starts()
        while len(moved_meanwhile) < 4:
            ticked.release()
            yield ""
        ticked.release(9)
        yield from ["c", GO]
        yield from person.until(lambda: len(resets) == 2)
        ticked.release(9)

    slow.reset = lambda: resets.append(True)
    session(arm, slow, script, tmp_path, real_time=True, fps=25, stand_still=stand_still)
    assert any(moved_meanwhile[1:4]) != stand_still and np.diff(arm.sent[:, 0]).min() >= 0


def test_a_policy_that_hangs_once_is_asked_again(tmp_path):
    arm, calls, end = ToyArm(), [], threading.Event()

    def hanging(observation):
        calls.append(True)
        return onward(observation) if calls[1:] else end.wait(PATIENCE)

    def script(person):
        yield from person.starts()
        yield from person.until(lambda: "did not answer" in person.view.message)
        yield from person.until(lambda: arm.events, GO)

    session(arm, hanging, script, tmp_path, real_time=True, patience=0.2)
    end.set()


def test_a_long_run_keeps_no_whole_pictures(tmp_path):
    arm, used = ToyArm(), []
    arm.picture = lambda camera: np.full((480, 640, 3), 120, np.uint8)

    def script(person):
        yield GO
        for _ in range(2):
            yield from [""] * 30
            used.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    try:
        session(arm, lambda seen: [seen["state"]], script, tmp_path, segment=0.2)
    finally:
        tracemalloc.stop()
    assert used[1] - used[0] < 3e6  # Fifteen segments' pictures would be 14 MB.


def test_the_way_home_is_slow_however_fast_the_arm_may_be(tmp_path):
    arm = ToyArm()

    def script(person):
        yield from [GO, *[""] * 30, "n", ""]
        arm.events.clear()
        yield from ["h", ""]
        yield from person.until("ready")

    session(arm, onward, script, tmp_path, speed=300)
    assert arm.state[0] == 10 and np.abs(np.diff(arm.sent, axis=0)).max() == pytest.approx(6)


def test_a_pause_before_setting_off_is_no_frozen_camera(project):
    script = ["c", *[""] * 25, GO, *[""] * 25, "y"]
    arm = SimulatedArm(size=(160, 120), cameras=("top",), late=3)
    session(arm, turning, lambda person: iter(script), project.runs)
    assert "frozen_camera" not in codes(project.row("pi05_sim_0001", image_side=160))


def test_two_collectors_never_share_a_run(tmp_path):
    def script(person):
        session(ToyArm(), onward, lambda other: iter([GO, "n"]), tmp_path)  # It starts while this one is ready.
        yield from [GO, "y"]

    assert session(ToyArm(), onward, script, tmp_path).result["outcome"] == "success"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pi05_sim_0001", "pi05_sim_0002"]


class ToyLeader(Leader):
    def __init__(self, motorised):
        self.motorised = motorised
        self.state = np.array([-40.0, 20, 30, 0, 0, 0, 1])
        self.driven = False

    def read(self):
        return self.state.copy()

    def drive(self, target):
        self.driven = target is not None
        self.state = self.state if target is None else target.copy()


@pytest.mark.parametrize("motorised", [True, False])
def test_taking_over_with_a_leader_never_makes_the_arm_jump(tmp_path, motorised):
    arm, leader = ToyArm(), ToyLeader(motorised)

    def script(person):
        yield from [GO, *[""] * 12, "b"]
        yield from person.until("wait")
        before = len(arm.sent)
        yield from ["c", "", ""]
        if not motorised:
            assert "j0 +50°, open its gripper" in person.view.message
            leader.state = arm.state + 5 * np.eye(7)[0]
        yield from [""] * 15
        assert not leader.driven and np.abs(np.diff(arm.sent[before - 1 :], axis=0)).max() < 0.6
        leader.state[2] += 4
        yield from ["", ""]
        assert arm.state[2] == 34
        yield from [GO, *[""] * 5]
        assert leader.driven == motorised

    run = session(arm, onward, script, tmp_path, leader=leader)
    assert run.log.corrections and not run.log.by_keys


def test_the_fingertips_are_steered_to_a_grasp_in_under_15_s(tmp_path):
    """One arrow key at a time, with half a second to think before each, and slowly for the last centimetre."""
    arm = SimulatedArm(size=(32, 24), cameras=("top",))
    world, ticks = arm.world, []

    def script(person):
        yield "c"
        for axis, (right, away, up) in ((1, (1, 0, 0)), (0, (0, -1, 0)), (2, (0, 0, 1))):
            yield from [""] * 5
            while abs(off := world.block[axis] - world.tip[axis]) > 0.002:
                speed = np.sign(off) * (1 if abs(off) > 0.015 else 0.25)
                yield Steer(right * speed, away * speed, up * speed)
        yield from [*[""] * 5, "z", *[""] * 5]
        yield from person.until(lambda: world.block[2] > 2 * BLOCK, Steer(0, 0, 1))
        ticks.append(True)

    run = session(arm, None, script, tmp_path)
    assert ticks and float(run.rows[-1][0]) < 15


def test_a_step_into_a_singularity_is_refused(tmp_path):
    arm, views = SimulatedArm(size=(32, 24), cameras=("top",)), []
    inputs = iter(["c", *[Steer(0, -1, 0)] * 40, STOP])
    collect(
        arm,
        None,
        operator=lambda view: views.append(view) or [next(inputs)],
        out=tmp_path,
        real_time=False,
        check=False,
    )
    assert "too stretched" in views[-1].message and 0.24 < arm.world.tip[0] < 0.28
