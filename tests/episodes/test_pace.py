"""`pace_corrections`: a correction takes the policy's time, on recorded steps, and a grasp keeps what it needs."""

import numpy as np
import pytest
from support import write_run

from corrnb.recording.run import read_run
from corrnb.settings.values import Settings
from corrnb.steps.timeline import CORRECT, MODEL, make_timeline

KEYED = ((0, "model"), (3, "correct"), (23, "model"))


def by_keys(t):
    """The policy turns the first joint by 3° a step. The correction goes on by 1° every 0.3 s, and rests at 12 s."""
    keyed = np.clip(t, 3, 11.5) - 3 + np.clip(t, 14, 23) - 14
    first = 30 * np.minimum(t, 3) + np.floor(keyed / 0.3 + 1e-6) + 30 * np.maximum(t - 23, 0)
    return np.column_stack([first, *[np.full(len(t), 10.0)] * 5])


def timelines(tmp_path, motion=by_keys, stages=KEYED, gripper=((12.45, 1),), **settings):
    run = read_run(
        write_run(tmp_path, seconds=25, camera_fps=2, motion=motion, stages=stages, gripper=gripper), Settings()
    )
    return [make_timeline(run, Settings(pace_corrections=paced, **settings)) for paced in (False, True)]


@pytest.mark.parametrize("trim", ["auto", "none"])
def test_a_correction_gets_the_policy_s_pace_and_the_policy_s_steps_stay(tmp_path, trim):
    plain, paced = timelines(tmp_path, trim=trim)
    strides = np.diff(paced.joints[paced.kept][:, 0])[paced.stage[paced.kept][:-1] == CORRECT]
    assert set(paced.kept) < set(plain.kept)
    assert np.array_equal(paced.fate[paced.stage == MODEL], plain.fate[plain.stage == MODEL])
    assert np.median(strides[strides > 0]) == pytest.approx(3, abs=0.01) and strides.max() < 3.01


@pytest.mark.parametrize("guard_after, wait", [(1.0, 5), (0.6, 3)])
def test_the_gripper_closes_where_it_did_after_a_slow_approach_and_has_time_to(tmp_path, guard_after, wait):
    plain, paced = timelines(tmp_path, guard_after=guard_after)
    state, actions = paced.state[paced.kept], paced.actions()
    told = actions[:, 6].argmax()
    assert np.array_equal(state[told], plain.state[plain.kept][plain.actions()[:, 6].argmax()])
    assert state[told, 0] - state[told - 1, 0] <= 1
    assert (state[told + 1 :, 0] == state[told, 0]).sum() == wait + 1


def test_a_correction_waits_for_the_gripper_as_long_as_the_policy_does(tmp_path):
    def waiting(t):
        return by_keys(np.where(t < 3, np.interp(t, [0, 1, 1.9, 3], [0.9, 1.9, 1.9, 3]), t))

    _, paced = timelines(tmp_path, waiting, gripper=((1.05, 1), (12.45, 0)))
    assert np.isin(np.arange(125, 140), paced.kept).tolist() == [True] * 10 + [False] * 5


def test_a_run_in_which_the_policy_never_moved_has_no_pace_and_stays_as_it_is(tmp_path):
    plain, paced = timelines(tmp_path, stages=((0, "correct"),))
    assert np.array_equal(plain.fate, paced.fate)


def test_both_sides_of_a_seam_within_a_correction_stay(tmp_path):
    _, paced = timelines(tmp_path, stages=(*KEYED, (6.05, "wait"), (7.05, "correct")), trim="none")
    assert len(paced.seams) == 1 and set(paced.seams[0]) <= set(paced.kept)


def test_the_setting_redoes_a_build_with_recorded_pictures(project):
    write_run(project.runs, seconds=25, camera_fps=10, motion=by_keys, stages=KEYED, size=(32, 24))
    frames = [
        project.build(pace_corrections=paced).dataset.episode("pi05_a").extras()["source_frame"]
        for paced in (False, True)
    ]
    assert set(frames[1]) < set(frames[0]) and len(set(frames[1])) == len(frames[1])
