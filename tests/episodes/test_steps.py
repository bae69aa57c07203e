"""Properties of the steps, over generated runs."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import T0

from corrnb.building.plan import make_plan
from corrnb.dataset.review import RunDecisions
from corrnb.recording.logs import Log
from corrnb.recording.motion import idle_steps, without_spikes
from corrnb.recording.run import Recording
from corrnb.recording.signals import FrameLog, States
from corrnb.settings.values import Settings
from corrnb.steps.timeline import guarded, outside_creeping, outside_pauses

GRID = np.arange(T0, T0 + 20, 0.1)
# Times on the grid itself are the hard ones, since windows include their ends.
times = st.one_of(st.floats(T0, T0 + 20), st.sampled_from(GRID.tolist()))
spans = st.lists(st.tuples(times, st.floats(0, 4)).map(lambda pair: (pair[0], pair[0] + pair[1])), max_size=3)
stages = st.lists(st.tuples(times, st.sampled_from(["model", "model", "correct", "rewind", "wait", "odd"])), max_size=6)


def recording(seed, windows, stages):
    rng, stages = np.random.default_rng(seed), sorted(stages)
    read, taken = (np.sort(np.append(rng.uniform(T0, T0 + 20, count), [T0, T0 + 20])) for count in (400, 200))
    joints = np.cumsum(rng.normal(0, 1, (len(read), 6)) * (np.sin(read) > -0.5)[:, None], axis=0) + 20
    commands = np.sort(rng.uniform(T0, T0 + 20, 3))
    states = States(
        read,
        joints,
        commands,
        np.array([[1.0], [0], [1]]),
        np.array([t for t, _ in stages]),
        tuple(s for _, s in stages),
    )
    return Recording(states, {"top": FrameLog(taken, np.arange(len(taken)))}, Log(windows=sorted(windows)))


@given(st.integers(0, 999), spans, spans, stages)
def test_no_kept_step_or_picture_is_undone_cut_or_of_another_stage(seed, windows, cuts, stages):
    run = recording(seed, windows, stages)
    plan = make_plan(run, Settings(checks="warn"), RunDecisions(cuts=cuts))

    def usable(t):
        stage = ["model", *(name for began, name in sorted(stages) if began <= t)][-1]
        return stage in ("model", "correct") and not any(start <= t <= end for start, end in windows + cuts)

    kept = plan.timeline.t[plan.timeline.kept]
    assert all(map(usable, kept))
    assert plan.pairing is None or all(map(usable, run.frames.times[plan.pairing.frames]))
    assert plan.timeline.t[plan.timeline.joined].tolist() == [t for t in GRID.tolist() if usable(t)]
    if str(plan.reason) == "ok":
        candidates = np.array([t for t in run.frames.times if usable(t)])
        assert plan.pairing.times.tolist() == [candidates[np.abs(candidates - t).argmin()] for t in kept]
        assert np.array_equal(plan.timeline.actions()[:-1, :-1], plan.timeline.state[plan.timeline.kept[1:], :-1])


def test_a_pause_is_shortened_only_when_over_a_second_and_unguarded():
    def kept(idle, closes_at=10**6):
        angle = np.concatenate([np.zeros(idle + 1), np.arange(1, 30)])
        state = np.column_stack([angle, np.arange(len(angle)) >= closes_at]).astype(np.float32)
        return outside_pauses(idle_steps(state, Settings()), Settings()) | guarded(state[:, 1:], Settings())

    assert kept(10).all()
    assert np.flatnonzero(~kept(11)).tolist() == [5, 6, 7, 8, 9, 10]
    assert np.flatnonzero(~kept(40, closes_at=20)).tolist() == [*range(5, 15), *range(31, 40)]


def test_creeping_is_measured_from_the_last_step_kept():
    state = np.column_stack([np.arange(9) * 0.125, np.zeros(9)]).astype(np.float32)
    assert np.flatnonzero(outside_creeping(state[:, :1], np.zeros(9, bool), 0.3)).tolist() == [0, 3, 6, 8]


def test_only_a_lone_reading_beyond_both_neighbours_is_a_spike():
    joints = np.array([50, 0, 0, 21, 0, 20, 0, -30, -30, 0, 50.0])[:, None]
    states = States(np.arange(11.0), joints, np.zeros(0), np.zeros(0), np.zeros(0), ())
    assert without_spikes(states, 20)[0].tolist() == [0, 1, 2, 4, 5, 6, 7, 8, 9, 10]
