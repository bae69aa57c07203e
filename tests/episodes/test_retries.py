"""Cutting out missed grasps and takeovers, in a scripted dataset whose camera shows the arm and the block."""

import cv2
import numpy as np
import pytest
from lerobot_data import FPS, write_lerobot
from support import codes, write_video

import corrnb
from corrnb.lerobot import layout

T = np.arange(9 * FPS) / FPS
MISS = (T > 2.2) & (T < 2.8)


def path(*points):
    return np.interp(T, *zip(*points, strict=True))


def episode(back=20, misses=True, grasps=((5.5, 8.5),), reach=None):
    """The arm comes in 10° beside the block, backs away to `back`, and comes in again."""
    reach = path((0, -20), (2, 60), (3, 60), (4, back), (5.3, 60), (6, 60), (8, -30)) if reach is None else reach
    aside = path((1.1, 0), (2, 10), (3, 10), (4, 0))
    closed = MISS * misses + sum((start < T) & (end > T) for start, end in grasps)
    return np.column_stack([reach, aside, reach / 2, 0 * T + 30, 0 * T, 60 - 55.0 * closed])


def cut(action, knocked=False, taken_over=None, cameras=("front",), **options):
    state = np.vstack([action[:2], action[:-2]])
    more = {} if taken_over is None else {layout.INTERVENTION: taken_over < T}
    columns = {layout.STATE: state, layout.ACTION: action, **more}
    root = write_lerobot("theirs", episodes=1, cameras=cameras, columns=lambda _: columns)

    def picture(t, pose):
        table = np.full((72, 96, 3), 150, np.uint8)
        table[50:58, (x := 60 if knocked and t > 2.5 else 75) : x + 8] = (200, 30, 30)
        return cv2.line(table, (5, 10), (round(35 + pose[0] / 3), round(15 + pose[1])), (20, 20, 20), 3)

    for video in root.glob("videos/*/*/*"):
        write_video(video, map(picture, T, state))
    result = corrnb.check(root, report=False, progress=False, **{"cut_retries": True, **options})
    (made,) = result.dataset.episodes()
    return made, result.index[made.stem]


def test_it_is_off_unless_asked_for_and_the_retry_is_noted(project):
    made, row = cut(episode(), cut_retries=False)
    assert made.meta["excluded_windows"] == [] and codes(row)["retried_grasp"] == "note"


@pytest.mark.parametrize(("misses", "taken_over"), [(True, None), (True, 2.6), (False, 2.6)])
def test_the_attempt_goes_and_the_task_stays(project, misses, taken_over):
    made, row = cut(episode(misses=misses), taken_over=taken_over)
    state = made.arrays()["state"]
    assert len(made.meta["excluded_windows"]) == 1 and state[:, 1].max() < 3  # It never goes beside the block.
    assert (np.diff(state[:, 5]) < 0).sum() == 1 and state[0, 0] == -20 and state[-1, 0] == -30
    assert not {"retried_grasp", "seam_jump", "seam_gripper", "seam_scene"} & codes(row).keys()


@pytest.mark.parametrize("options", [{"knocked": True}, {"cameras": ()}], ids=["the block moved", "nobody saw"])
def test_without_a_scene_that_agrees_the_episode_stays_whole(project, options):
    made, row = cut(episode(), **options)
    assert made.meta["excluded_windows"] == [] and "retried_grasp" in codes(row)


def test_without_a_pose_that_agrees_the_episode_stays_whole(project):
    action = episode()
    action[:, 4] = path((2.3, 0), (2.7, 12))  # The wrist turns during the attempt, and stays so.
    assert cut(action)[0].meta["excluded_windows"] == []


def test_a_second_object_from_the_same_place_is_no_retry(project):
    reach = path((0, 0), (1, 60), (1.5, 60), (3, -30), (3.5, -30), (5, 60), (5.5, 60), (7, -30))
    made, row = cut(episode(misses=False, grasps=((1.2, 3.2), (5.2, 7.2)), reach=reach), taken_over=2.6)
    assert made.meta["excluded_windows"] == [] and "retried_grasp" not in codes(row)
