"""The checks of a LeRobot episode's tables, on an arm with a real servo's flaws."""

import json
from pathlib import Path

import numpy as np
import pytest
from lerobot_data import FPS, NAMES, write_lerobot
from support import codes

import corrnb
from corrnb.dataset.review import decide
from corrnb.lerobot import layout
from corrnb.lerobot.reader import LeRobot
from corrnb.recording.inference import infer_settings
from corrnb.settings.values import Settings

T = np.arange(12 * FPS) / FPS
FINGERS = [f"hand.finger_{at}" for at in range(3)]


def leader(number):
    joints = 35 * np.sin(T[:, None] * (0.8 + np.arange(5) / 7) + np.arange(5) + number / 3)
    return np.column_stack([joints, np.interp(T, [4, 4.3, 9, 9.3], [60, 5, 5, 60])])


def follower(told, lag=0.1):
    """It starts elsewhere and catches up, trails, sags, is read at uneven times, and stalls on what it holds."""
    rng = np.random.default_rng(0)
    read_at = T - lag + rng.uniform(-0.4, 0.4, len(T)) / FPS
    state = np.column_stack([np.interp(read_at, T, column) for column in told.T])
    state[:, 0] += np.interp(T, [0.04, 0.1, 0.2, 0.4], [30, 24, 6, 0])
    state[:, 2] -= 5
    state[:, 5] = state[:, 5].clip(min=25)
    return state.round(1)


def check(change=lambda state, action: (state, action), episodes=2, faulty=(1,), names=NAMES, **options):
    def columns(number):
        state, action = follower(leader(number)), leader(number)
        state, action = change(state, action) if number in faulty else (state, action)
        return {layout.STATE: state, layout.ACTION: action}

    write_lerobot("theirs", episodes=episodes, cameras=(), columns=columns, names=names)
    return corrnb.check("theirs", report=False, progress=False, **options)


def reads(function, joint=1):
    def change(state, action):
        state[:, joint] = function(state[:, joint])
        return state, action

    return change


def clipped(state, action):
    action[:, 3] = (action[:, 3] + 85).clip(max=100)
    return follower(action), action


def still(state, action):
    return state[-1] + np.random.default_rng(0).normal(0, 0.03, state.shape), action[-1] + 0 * action


def only_going_home(state, action):
    action = action[np.arange(len(T)).clip(max=FPS)]
    return follower(action), action


def stands(angles):
    return np.where((T > 2.3) & (T < 4.4), angles[T <= 2.3][-1], angles)


@pytest.mark.parametrize(
    ("change", "expected", "said"),
    [
        (reads(lambda x: 0 * x + 3), {"joint_dead": "warn"}, "motor_1.pos reads 3 throughout"),
        (reads(lambda x: x.clip(max=12)), {"joint_limit": "warn"}, "motor_1.pos stops at 12"),
        (clipped, {"joint_limit": "warn"}, "motor_3.pos is commanded to its limit of 100"),
        (reads(lambda x: x + 22), {"command_offset": "warn"}, "above its command"),
        (reads(np.negative), {"command_offset": "warn"}, "the other way"),
        (reads(lambda x: 1.8 * x), {"command_offset": "warn"}, "1.8 times as far"),
        (lambda state, action: (follower(action, lag=0.9), action), {"command_lag": "warn"}, "0.9 s behind"),
        (lambda state, action: (state, state), {"actions_copied": "warn"}, "stay where it is"),
        (still, {"nothing_happens": "fail", "no_grasp": "warn"}, "do nothing"),
        (only_going_home, {"nothing_happens": "fail", "no_grasp": "warn"}, "comes to rest"),
    ],
)
def test_each_fault_is_named_by_its_cause_alone(project, change, expected, said):
    sound, faulty = check(change, episodes=3).index["episode_000000"], corrnb.open_dataset("theirs").index
    assert codes(sound) == {}
    row = faulty["episode_000001"]
    assert {code: severity for code, severity in codes(row).items() if severity != "note"} == expected
    assert said in " ".join(found["message"] for found in row["findings"])


def test_a_gripper_whose_reading_never_changes_is_dead(project):
    index = check(reads(np.zeros_like, joint=5), faulty=(0, 1)).index
    assert codes(index["episode_000001"]) == {"joint_dead": "warn"}


def test_a_joint_that_stands_for_a_while_is_blocked(project):
    assert codes(check(reads(stands)).index["episode_000001"])["joint_blocked"] == "warn"


def test_a_short_overshoot_of_a_limit_is_only_noted(project):
    def overshoot(state, action):
        action[:, 1] = np.interp(T, [3, 4.8, 5.7, 6.6, 8.4], [-30, 35, 50, 35, -30])
        return follower(action).clip(max=[99, 30, 99, 99, 99, 99]), action

    result = check(overshoot)
    assert codes(result.index["episode_000001"]) == {"joint_limit": "note"}


def described(state, action, names=None, action_names=None):
    """The findings of an episode with these columns, and their description."""
    names = names or [f"motor_{at}" for at in range(state.shape[1])]
    write_lerobot("theirs", episodes=1, cameras=(), columns=lambda _: {layout.STATE: state, layout.ACTION: action})
    path = Path("theirs", layout.INFO)
    info = json.loads(path.read_text()) | {"robot_type": None}
    info["features"][layout.STATE]["names"] = names
    info["features"][layout.ACTION]["names"] = action_names or names
    path.write_text(json.dumps(info))
    result = corrnb.check("theirs", report=False, progress=False)
    return codes(result.index["episode_000000"]), infer_settings(LeRobot(Path("theirs")), Settings()).settings.described


def test_a_switched_gripper_among_numbered_joints_is_no_joint(project):
    action = leader(0)
    action[:, 5] = np.where((T > 4) & (T < 9), 0, 130)
    state = follower(action)
    state[:, 5] = np.interp(T, [4.1, 4.2, 9.1, 9.2], [130, 60, 60, 130])
    found, columns = described(np.roll(state, 3, axis=1), np.roll(action, 3, axis=1))
    assert found == {} and [one.name for one in columns.state if one.kind == "gripper"] == ["motor_2"]


def test_a_numbered_last_column_that_stalls_on_something_is_a_gripper(project):
    action = leader(0)
    action[:, 5] = np.interp(T, [0, 3, 4, 4.3, 7, 7.3], [30, 60, 60, 5, 5, 40])
    found, columns = described(follower(action), action)
    assert found == {} and columns.state[5].kind == "gripper"


def test_a_leader_of_another_make_is_held_against_the_joints_that_follow_it(project):
    state = np.insert(follower(leader(0)), 3, 2.0, axis=1)
    state[:, 4] = state[:, 4].clip(max=18)
    names = [*(f"joint_{at}" for at in range(6)), "gripper"]
    found, columns = described(state, leader(0), names, ["base", "shoulder", "elbow", "wrist", "forearm", "gripper"])
    assert [one.drives for one in columns.action] == [*names[:3], *names[4:]] and "joint_limit" in found


@pytest.mark.parametrize("steps", [True, False])
def test_a_hand_that_reports_its_steps_has_no_joints_to_jump(project, steps):
    path = np.sin(T[:, None] * [1.6, 2.1, 2.6]) / 10
    state = np.diff(path, axis=0, append=path[-1:]) if steps else path
    state[100, 0] += 0.04
    found, columns = described(state, np.roll(state, -2, axis=0), ["x", "y", "z"])
    assert (columns.state[0].kind, bool(found)) == (("velocity", False) if steps else ("position", True))


@pytest.mark.parametrize(("width", "severity"), [(14, "warn"), (20, "note")])
def test_more_numbered_columns_than_two_arms_have_are_only_noted(project, width, severity):
    action = 35 * np.sin(T[:, None] + np.arange(width))
    state = np.roll(action, 3, axis=0)
    state[100:102, 9] += 8
    assert described(state[3:], action[3:])[0] == {"joint_dropout": severity}


def test_a_swing_that_is_read_unevenly_is_no_dropout(project):
    strides = [1.1, 2.1, 0, 4.1, 0.5, -0.5, -1.3, -2, 0, -6.1, -2.2, -0.8, 1.4, 1.8, 1.8]

    def swing(state, action):
        state[:, 1] = action[:, 1] = np.interp(np.arange(len(T)), 100 + np.arange(15), np.cumsum(strides))
        return state, action

    assert "joint_dropout" not in codes(check(swing).index["episode_000001"])


def test_fine_work_is_not_nothing(project):
    result = check(lambda state, action: (action / 40 + 50, np.roll(action, -3, axis=0) / 40 + 50), faulty=(0, 1))
    assert all(row["used"] for row in result.index.values())


def test_quick_moves_do_not_hide_an_offset(project):
    def change(state, action):
        action[:, 1] = 40 * np.sin(2 * T)
        return follower(action) + [0, 15, 0, 0, 0, 0], action

    assert codes(check(change, episodes=3).index["episode_000001"]).get("command_offset") == "warn"


def test_what_most_episodes_share_is_said_once(project):
    result = check(reads(lambda x: x + 22), episodes=4, faulty=(0, 1, 2))
    (found,) = (one for one in result.dataset.info["findings"] if one["code"] == "command_offset")
    assert found["message"].startswith("In 3 of 4 episodes")
    assert str(result).count("calibrated differently") == 1
    assert [one.get("shared") for row in result.index.values() for one in row["findings"]] == [True] * 3


def test_flickering_fingers_chatter_and_trembling_ones_do_not(project):
    def columns(number):
        tremble = np.random.default_rng(0).normal(0, 2, (len(T), 3))
        fingers = 200.0 * (T > 5)[:, None] * (number > 0) + tremble
        fingers[240:270, 1] *= np.arange(30) // 4 % 2 if number == 2 else 1
        action = np.hstack([leader(number)[:, :5], fingers])
        return {layout.STATE: np.vstack([action[:3], action[:-3]]), layout.ACTION: action}

    write_lerobot("theirs", episodes=3, cameras=(), columns=columns, names=[*NAMES[:5], *FINGERS])
    index = corrnb.check("theirs", report=False).index
    assert ["gripper_chatter" in codes(row) for row in index.values()] == [False, False, True]


@pytest.mark.parametrize(("at", "advice"), [(1.0, "Cut the stretch"), (4.2, "Reject the run")])
def test_a_cut_is_advised_only_where_it_mends_without_harm(project, at, advice):
    result = check(reads(lambda x: x + 45 * (np.abs(T - at) < 0.05)))
    (found,) = (one for one in result.index["episode_000001"]["findings"] if one["code"] == "joint_jump")
    assert advice in found["message"] and ("cut" in found) == (at < 4)  # The gripper closes at 4.2 s.
    if "cut" in found:
        decide(result.dataset, "episode_000001", "cut", "", *found["cut"])
        row = corrnb.check("theirs", report=False).index["episode_000001"]
        assert row["used"] and "joint_jump" not in codes(row) and row["steps"] > len(T) - 10
