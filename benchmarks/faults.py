"""The faults of the checks' benchmark. Each takes a run, a size and a random generator, and gives a faulty run."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from corrnb.steps.timeline import MODEL

UNDONE = 2.0  # The seconds that an inserted rewind takes.
COLOURS = [(215, 35, 30), (30, 160, 60), (35, 70, 200), (235, 210, 40), (240, 240, 240), (20, 20, 20), (128, 128, 128)]


def moving_time(take, seconds, rng):
    """A seeded start of `seconds` of the policy's kept steps, in which some joint moves at 10°/s or more on average."""
    timeline = take.timeline
    steps = max(round(10 * seconds), 2)
    starts = [
        start
        for start in timeline.kept[3:]
        if np.isin(span := np.arange(start - 3, start + steps + 4), timeline.joined).all()
        and (timeline.stage[span] == MODEL).all()
        and np.isin(span[[3, -4]], timeline.kept).all()
        and np.abs(timeline.joints[start + steps] - timeline.joints[start]).max() >= steps
    ]
    return timeline.t[rng.choice(starts)] + rng.uniform(0, 0.1)


def during(times, start, seconds):
    return (times >= start) & (times < start + seconds)


def readings_off(count):
    def inject(take, degrees, rng):
        joints = take.states.joints.copy()
        first = np.searchsorted(take.states.times, moving_time(take, 0.3, rng))
        joints[first : first + count, rng.integers(5)] += degrees * rng.choice([-1, 1])
        return take.with_states(joints=joints)

    return inject


def reads_zero(take, seconds, rng):
    joints = take.states.joints.copy()
    failed = during(take.states.times, moving_time(take, seconds, rng), seconds)
    joints[failed, rng.choice(np.flatnonzero(np.abs(joints[failed]).min(axis=0) > 5))] = 0
    return take.with_states(joints=joints)


def readings_repeat(take, seconds, rng):
    joints = take.states.joints.copy()
    held = during(take.states.times, moving_time(take, seconds, rng), seconds)
    joints[held] = joints[held][0]
    return take.with_states(joints=joints)


def readings_stick(take, seconds, rng):
    """They stay as they are for the last `seconds` before the arm's last motion, and from then on."""
    timeline = take.timeline
    moves = np.abs(np.diff(timeline.joints[timeline.kept], axis=0)).max(axis=1) > 0.5
    start = timeline.t[timeline.kept[np.flatnonzero(moves)[-1]]] - seconds - rng.uniform(0, 0.5)
    joints = take.states.joints.copy()
    joints[take.states.times >= start] = joints[take.states.times >= start][0]
    return take.with_states(joints=joints)


def readings_missing(take, seconds, rng):
    read = ~during(take.states.times, moving_time(take, seconds, rng), seconds)
    return take.with_states(times=take.states.times[read], joints=take.states.joints[read])


def wraps(take, _, rng):
    joints = take.states.joints.copy()
    at = np.searchsorted(take.states.times, moving_time(take, 0.5, rng))
    column = np.abs(joints[at + 5] - joints[at]).argmax()
    joints[:, column] = (joints[:, column] - joints[at : at + 6, column].mean()) % 360 - 180
    return take.with_states(joints=joints)


def radians(take, _, rng):
    return take.with_states(joints=np.radians(take.states.joints))


def never_closes(take, _, rng):
    return take.with_states(gripper=0 * take.states.gripper)


def chatters(take, flips, rng):
    times = moving_time(take, 1, rng) + np.arange(flips) / 5
    told = take.states.gripper[np.searchsorted(take.states.gripper_times, times[0]) - 1, 0]
    before = told if times[0] > take.states.gripper_times[0] else 0
    return with_commands(take, times, (before + 1 + np.arange(flips)) % 2)


def with_commands(take, times, values):
    times = np.append(take.states.gripper_times, times)
    order = np.argsort(times, kind="stable")
    return take.with_states(gripper_times=times[order], gripper=np.append(take.states.gripper, values)[order, None])


def frames_missing(take, seconds, rng):
    taken = ~during(take.frames.times, moving_time(take, seconds, rng), seconds)
    return take.with_frames(times=take.frames.times[taken], numbers=take.frames.numbers[taken])


def frames_unlogged(take, seconds, rng):
    """The log lacks rows here and there, and counts on as if the video lacked those frames too."""
    times = take.frames.times
    lost = rng.choice(len(times) - 1, max(round(seconds / np.median(np.diff(times))), 1), replace=False)
    return take.with_frames(times=np.delete(times, lost), numbers=np.arange(len(times) - len(lost)))


def log_ends(take, seconds, rng):
    logged = take.frames.times < take.timeline.t[take.timeline.joined[-1]] - seconds - rng.uniform(0, 0.1)
    return take.with_frames(times=take.frames.times[logged], numbers=take.frames.numbers[logged])


def late(take, seconds, rng):
    return take.with_frames(times=take.frames.times + seconds * rng.choice([-1, 1]))


def repeated(take, shown, rng):
    """Each position shows the frame `shown[position]`. A copy gets noise, as it does from compression."""
    noise = rng.normal(0, 2, (5, *take.originals[0].shape)).round().astype(np.int8)

    def altered(at):
        return None if shown[at] == at else cv2.add(take.originals[shown[at]], noise[at % 5], dtype=cv2.CV_8U)

    return replace(take, altered=altered)


def stalls(take, seconds, rng):
    shown = take.frames.numbers.copy()
    stalled = during(take.frames.times, moving_time(take, seconds, rng), seconds)
    shown[stalled] = shown[stalled][:1]
    return repeated(take, shown, rng)


def bursts(take, seconds, rng):
    """A new picture comes every `seconds` on average."""
    times = take.frames.times
    fresh = np.unique(np.searchsorted(times, times[0] + np.r_[0, np.cumsum(seconds * rng.uniform(0.7, 1.3, 2000))]))
    return repeated(take, fresh[np.searchsorted(fresh, take.frames.numbers, side="right") - 1], rng)


def spoilt(change):
    def inject(take, seconds, rng):
        bad = during(take.frames.times, moving_time(take, seconds, rng), seconds)
        return replace(take, altered=lambda at: change(take.originals[at]) if bad[at] else None)

    return inject


def rewound(take, rng):
    """The run with a rewind that restores everything, and when that begins."""
    start = take.states.times[np.searchsorted(take.states.times, moving_time(take, 0.3, rng))]
    if (np.abs(take.states.gripper_times - start) < 0.3).any():  # The gripper would really differ across the seam.
        return rewound(take, rng)

    def later(times):
        return np.where(np.asarray(times) > start, np.add(times, UNDONE), times)

    states = take.states
    at = np.searchsorted(states.times, start)
    stage = np.searchsorted(states.stage_times, start, side="right")
    take = take.with_states(
        times=np.insert(later(states.times), at + 1, start + UNDONE),
        joints=np.insert(states.joints, at + 1, states.joints[at], axis=0),
        gripper_times=later(states.gripper_times),
        stage_times=np.insert(later(states.stage_times), stage, [start + UNDONE / 2, start + UNDONE]),
        stages=(*states.stages[:stage], "rewind", "model", *states.stages[stage:]),
    )
    windows = sorted([(start, start + UNDONE), *(tuple(later(window)) for window in take.recording.log.windows)])
    return take.with_frames(times=later(take.frames.times)).with_log(windows=windows), start


def unlogged(take, _, rng):
    take, start = rewound(take, rng)
    return take.with_log(windows=[window for window in take.recording.log.windows if window[0] != start])


def lands_off(take, degrees, rng):
    take, start = rewound(take, rng)
    offset = np.eye(6)[rng.integers(5)] * degrees * rng.choice([-1, 1])
    return take.with_states(joints=take.states.joints + offset * (take.states.times > start)[:, None])


def gripper_left(take, _, rng):
    take, start = rewound(take, rng)
    closed = take.timeline.state[np.searchsorted(take.timeline.t, start) - 1, -1]
    return with_commands(take, [start + 0.5], [1 - closed])


def object_moves(near_the_arm):
    """A square of a colour that stands out from its ground by 50 levels, moved by one to three of its widths."""

    def inject(take, percent, rng):
        take, start = rewound(take, rng)
        first = np.searchsorted(take.frames.times, start)
        picture = take.originals[first]
        height, width = picture.shape[:2]
        side = round(percent / 100 * width)
        earlier = take.originals[np.searchsorted(take.frames.times, start - 0.3)]
        motion = cv2.blur(cv2.absdiff(picture, earlier).max(axis=2), (5, 5))
        places = np.argwhere((motion >= min(30, motion.max())) | (not near_the_arm))
        for _ in range(10_000):
            angle = rng.uniform(0, 2 * np.pi)
            old = rng.choice(places) + rng.integers(-2 * side, side, 2)
            new = old + (side * rng.uniform(1, 3) * np.array([np.sin(angle), np.cos(angle)])).round().astype(int)
            squares = [np.s_[y : y + side, x : x + side] for y, x in (old, new)]
            colour = COLOURS[rng.integers(len(COLOURS))]
            inside = min(*old, *new) >= 0 and (np.maximum(old, new) + side <= [height, width]).all()
            if inside and all(np.abs(picture[one] - np.array(colour)).max(axis=2).mean() >= 50 for one in squares):
                break
        else:
            raise ValueError(f"{take.name} has no place for such an object.")

        def altered(at):
            if not -0.6 < take.frames.times[at] - start < UNDONE + 0.6:
                return None
            painted = take.originals[at].copy()
            painted[squares[int(take.frames.times[at] > start)]] = colour
            return painted

        return replace(take, altered=altered)

    return inject


@dataclass(frozen=True)
class Fault:
    """A fault, the codes that name it, and the sizes at which it is tried."""

    words: str
    codes: tuple
    inject: Callable
    sizes: tuple = (None,)
    unit: str = ""
    pictures: bool = False  # Whether only the pictures show it.


WRONG = ("joint_dropout", "joint_jump")
STALE = ("stale_pictures", "frozen_camera")
POOR = ("picture_quality",)
FAULTS = [
    Fault("One reading is off", WRONG[:1], readings_off(1), (3, 4, 8, 16), "°"),
    Fault("Three readings are off", WRONG, readings_off(3), (3, 4, 16, 45), "°"),
    Fault("A joint reads 0", WRONG, reads_zero, (0.15, 0.3, 1), " s"),
    Fault(
        "The readings repeat, then catch up", (*WRONG, "joints_stuck"), readings_repeat, (0.3, 0.5, 1, 2), " s", True
    ),
    Fault("The readings stick for the end of the task", ("joints_stuck",), readings_stick, (2, 3, 5, 8), " s", True),
    Fault("Readings are missing", ("joint_gap",), readings_missing, (0.4, 0.5, 0.6, 1.2), " s"),
    Fault("A joint wraps", ("joint_wrap",), wraps),
    Fault("The joints are in radians", ("joint_units",), radians),
    Fault("The gripper never closes", ("no_grasp",), never_closes),
    Fault("The gripper chatters", ("gripper_chatter",), chatters, (2, 4, 6), " flips"),
    Fault("A rewind is not logged", ("rewind_unlogged",), unlogged),
    Fault("A rewind lands off", ("seam_jump",), lands_off, (4, 8, 12, 16), "°"),
    Fault("A rewind leaves the gripper", ("seam_gripper",), gripper_left),
    Fault("An object moves, anywhere", ("seam_scene",), object_moves(False), (3, 4, 5, 7), "%", True),
    Fault("An object moves, at the arm", ("seam_scene",), object_moves(True), (3, 4, 5, 7), "%", True),
    Fault("Frames are missing", ("frame_lag",), frames_missing, (0.3, 0.5, 0.7, 1.2), " s"),
    Fault("The frame log ends early", ("stream_short",), log_ends, (0.8, 1.2, 2), " s"),
    Fault("The video has unlogged frames", ("video_mismatch",), frames_unlogged, (0.2, 0.3, 0.6, 2), " s", True),
    Fault("The camera stalls", STALE, stalls, (0.4, 0.5, 0.7, 1, 1.5), " s", True),
    Fault("The camera repeats in bursts", STALE, bursts, (0.18, 0.3, 0.5), " s", True),
    Fault("The camera is late or early", ("camera_latency",), late, (0.2, 0.3, 0.5, 0.8), " s", True),
    Fault("The light fails", POOR, spoilt(lambda picture: picture // 10), (0.4, 0.6), " s", True),
    Fault("The picture is blown out", POOR, spoilt(lambda one: cv2.multiply(one, 6)), (0.4, 0.6), " s", True),
    Fault("The focus is lost", POOR, spoilt(lambda one: cv2.GaussianBlur(one, (0, 0), 3)), (0.4, 0.6), " s", True),
]
