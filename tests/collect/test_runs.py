"""Rewinds, corrections and every guard, on an arm that goes where it is sent."""

import json
import threading

import numpy as np
import pytest
from stand_ins import PATIENCE, Person, ToyArm, onward, session

import corrnb
from corrnb.collect import collect
from corrnb.collect.operator import CANCEL, GO, PAUSE, STOP
from corrnb.collect.screen import overlay
from corrnb.recording.run import read_run
from corrnb.settings.values import Settings
from corrnb.steps.timeline import make_timeline


def test_a_rewind_retraces_the_path_and_opens_the_gripper_where_it_closed(tmp_path):
    arm = ToyArm()
    marks = []

    def grasping(observation):
        chunk = onward(observation)
        chunk[:, 6] = chunk[:, 0] > 19.5
        return chunk

    def script(person):
        yield from [GO, *[""] * 17]
        marks.append(len(arm.sent))
        yield "b"
        yield from person.until("wait")
        assert overlay(person.view.pictures["top"], person.view.earlier["top"], 30)[1] == 0

    run = session(arm, grasping, script, tmp_path)
    there, back = np.split(arm.sent, marks)
    assert back[-1].tolist() == [10, 20, 30, 0, 0, 0, 0] and (np.diff(back[:, 0]) <= 0).all()
    assert {tuple(pose[:6]) for pose in back[:-1]} >= {tuple(pose[:6]) for pose in there[:-1]}
    opened = back[back[:, 6].argmin() :]
    assert opened[:6, 0].tolist() == [20] * 6, "It stands still while the gripper opens."
    assert run.log.rewinds == 1 and not run.log.unfinished


def test_what_was_rewound_or_cancelled_leaves_no_trace_in_the_build(project):
    def script(person):
        yield from [GO, *[""] * 50, "b", "b"]
        yield from person.until("wait")
        yield from ["c", *"ttttz", CANCEL]
        yield from person.until("wait")
        yield from ["c", *"eeeE", "", GO, *[""] * 10, PAUSE, "", "", GO, *[""] * 10, "y"]

    run = session(ToyArm(), onward, script, None, policy_name="round 1", task="push")
    built = project.build(runs_root="outputs/runs/sim")
    (episode,) = built.dataset.episodes()
    state = episode.arrays("state")["state"]
    assert [act.kind for act in run.log.acts] == ["rewind", "rewind", "cancel", "accept"]
    assert (np.diff(state[:, 0]) >= 0).all() and np.diff(state[:, 0]).max() < 2.01
    assert not state[:, 4:].any() and state[-1, 2] == 36.5
    assert state[state[:, 2] == 32, 0].tolist() == [30], "The correction starts where the second segment began."
    assert (episode.meta["policy"], episode.meta["task"], episode.meta["simulated"]) == ("round 1", "push", True)


def test_a_rewind_at_the_start_of_a_run_moves_nothing(tmp_path):
    arm = ToyArm()
    run = session(arm, None, lambda person: iter([GO, "b", "", "n"]), tmp_path)
    assert (arm.events, run.log.rewinds, run.result["outcome"]) == ([], 0, "failure")


@pytest.mark.parametrize(
    "answer, said",
    [
        (lambda chunk: np.vstack([chunk, chunk[-1] * np.nan]), "NaN"),
        (lambda chunk: chunk[:, :6], "shape"),
        (lambda chunk: chunk[0], "shape"),
        (lambda chunk: chunk[:0], "shape"),
        (lambda chunk: np.vstack([chunk, chunk[-1] + 25]), "leaps by 25°"),
        (np.radians, "leaps"),
        (lambda chunk: {"action": chunk}, "'actions'"),
        (lambda chunk: 1 // 0, "ZeroDivisionError: integer division"),
    ],
)
def test_no_row_of_a_bad_chunk_is_sent(tmp_path, answer, said):
    def script(person):
        yield GO
        yield from person.until("wait")
        assert said in person.view.message

    arm = ToyArm()
    assert session(arm, lambda seen: answer(onward(seen)), script, tmp_path).result["outcome"] == "stopped"
    assert arm.events == []


def test_every_command_is_within_range_and_speed(tmp_path):
    def hasty(observation):
        return observation["state"] + np.outer(np.arange(1, 9), [15, -15, 0, 0, 0, 0, 3])

    def script(person):
        yield from [GO, *[""] * 60, "c", *"qs" * 5, np.full(7, -500.0), *[""] * 10, CANCEL]
        yield from person.until("wait")
        yield from ["b", ""]
        yield from person.until("wait")
        yield from ["n", "h", ""]
        yield from person.until("ready")

    arm = ToyArm()
    start = arm.state
    session(arm, hasty, script, tmp_path, speed=30)
    assert (arm.sent[:, :6].min(), arm.sent[:, :6].max(), set(arm.sent[:, 6])) == (-90, 90, {0, 1})
    assert np.abs(np.diff([start, *arm.sent], axis=0)[:, :6]).max() == pytest.approx(3)
    assert np.array_equal(arm.state, start)


def test_keys_that_repeat_faster_than_the_arm_moves_do_not_pile_up(tmp_path):
    arm = ToyArm()
    inputs = iter([["c"], ["q"] * 30, *[[]] * 10, [STOP]])
    collect(arm, None, operator=lambda view: next(inputs), out=tmp_path, real_time=False, check=False)
    assert arm.state[0] == 16


@pytest.mark.parametrize("fault, said", [("blind", "camera 'top'"), ("blocked", "from where it was sent")])
def test_a_lost_camera_or_a_blocked_arm_holds_still_until_the_operator_goes_on(tmp_path, fault, said):
    arm = ToyArm()

    def script(person):
        yield from [GO, "", ""]
        setattr(arm, fault, True)
        yield from person.until("wait")
        assert said in person.view.message and arm.held
        yield from [GO if arm.blind else ""] * 5
        setattr(arm, fault, False)
        yield from [""] * 5
        assert arm.held
        before = arm.state[0]
        yield GO
        assert arm.sent[-1, 0] == before + 1

    session(arm, lambda seen: seen["state"] + np.outer(np.arange(1, 41), np.eye(7)[0]), script, tmp_path)


def test_an_arm_that_was_pushed_while_it_waited_goes_on_from_where_it_is(tmp_path):
    arm = ToyArm()

    def script(person):
        yield from [GO, "", "", "b"]
        yield from person.until("wait")
        arm.state[2] = 70
        yield from ["", GO]

    session(arm, onward, script, tmp_path)
    assert arm.sent[-1, 2] == 70


def test_an_arm_that_starts_outside_its_limits_is_not_snapped_into_them(tmp_path):
    arm = ToyArm()
    arm.state[3] = 120

    def script(person):
        yield from [GO, ""]
        assert "outside its joint limits" in person.view.message

    session(arm, onward, script, tmp_path)
    assert arm.events == []


def test_a_paused_rewind_goes_on_and_one_that_falls_short_is_unfinished(tmp_path):
    arm = ToyArm()

    def script(person):
        yield from [GO, *[""] * 10, "b", "", PAUSE, ""]
        assert person.view.mode == "paused" and arm.held
        yield GO
        yield from person.until("wait")
        assert arm.state[0] == 10
        yield from [GO, *[""] * 10]
        arm.blocked = True
        yield "b"
        yield from person.until("wait")
        assert "short" in person.view.message and arm.held

    run = session(arm, onward, script, tmp_path)
    assert (run.log.rewinds, run.log.unfinished) == (2, 1)


@pytest.mark.parametrize("keys", [[], ["b", ""], ["c", "q"]], ids=["model", "rewind", "correct"])
@pytest.mark.parametrize("error, outcome", [(KeyboardInterrupt, "interrupted"), (OSError, "aborted")])
def test_ctrl_c_or_an_exception_holds_the_arm_and_leaves_a_readable_run(tmp_path, keys, error, outcome):
    def script(person):
        yield from [GO, *[""] * 35, *keys]
        raise error

    arm = ToyArm()
    with pytest.raises(error):
        session(arm, onward, script, tmp_path)
    run = read_run(tmp_path / "pi05_sim_0001", Settings(), select=False)
    assert arm.held and run.result["outcome"] == outcome and run.log.unfinished == ("b" in keys)
    assert len(make_timeline(run, Settings()).kept) > 30
    assert json.loads((tmp_path / "pi05_sim_0001/recording/top_meta.json").read_text())["status"] == "ok"


def test_a_late_answer_is_never_played_and_a_thinking_policy_does_not_stall_the_stop_key(tmp_path):
    answer, answered, end = threading.Event(), threading.Event(), threading.Event()

    def slow(observation):
        (end if answered.is_set() else answer).wait(PATIENCE)
        answered.set()
        return onward(observation)

    def script(person):
        yield from person.starts()
        yield from person.until("wait")
        assert "did not answer" in person.view.message
        answer.set()
        yield from person.until(answered.is_set)
        yield from ["", GO]

    arm = ToyArm()
    run = session(arm, slow, script, tmp_path, real_time=True, patience=0.3)
    end.set()
    assert run.result["outcome"] == "stopped" and arm.events == []


def test_each_run_gets_a_new_folder_and_its_checks_reach_the_operator(tmp_path):
    def script(person):
        yield from [GO, *[""] * 40, "y"]
        yield from person.until(lambda: "a build will use it" in person.view.checks)
        assert "no_grasp" in person.view.checks

    for _ in range(2):
        collect(ToyArm(), onward, operator=Person(script), out=tmp_path, real_time=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pi05_sim_0001", "pi05_sim_0002"]


@pytest.mark.parametrize("option", [{"speed": 0}, {"speed": np.nan}, {"leap": np.inf}, {"play": -1}, {"runs": -1}])
def test_a_limit_cannot_be_switched_off_by_an_odd_number(tmp_path, option):
    with pytest.raises(corrnb.Refusal, match=f"{next(iter(option))} cannot be"):
        collect(ToyArm(), onward, out=tmp_path, **option)
