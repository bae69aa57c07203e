"""The checks of a LeRobot episode's tables, on an arm with a real servo's flaws."""

import numpy as np
import pytest
from lerobot_data import FPS, NAMES, write_lerobot
from support import codes

import corrnb
from corrnb.dataset.review import decide
from corrnb.lerobot import layout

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


def test_a_joint_that_stands_for_a_while_is_blocked(project):
    assert codes(check(reads(stands)).index["episode_000001"])["joint_blocked"] == "warn"


def test_a_short_overshoot_of_a_limit_is_only_noted(project):
    def overshoot(state, action):
        action[:, 1] = np.interp(T, [3, 4.8, 5.7, 6.6, 8.4], [-30, 35, 50, 35, -30])
        return follower(action).clip(max=[99, 30, 99, 99, 99, 99]), action

    result = check(overshoot)
    assert codes(result.index["episode_000001"]) == {"joint_limit": "note"}


def test_fine_work_is_not_nothing(project):
    result = check(lambda state, action: (action / 40 + 50, np.roll(action, -3, axis=0) / 40 + 50), faulty=(0, 1))
    assert all(row["used"] for row in result.index.values())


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
