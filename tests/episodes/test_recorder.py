import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image
from support import barcode, barcoded, codes, snapshot, sweep

import corrnb
from corrnb.simulation.demo import write_demo


@pytest.mark.parametrize("size, bgr", [((96, 72), False), ((97, 71), True)])
def test_what_a_client_records_builds(project, size, bgr):
    now = [100.0]
    with corrnb.Recorder(project.a, joints=5, fps=10, task="stack it", clock=lambda: now[0]) as recorder:
        for tick in range(80):
            now[0] = 100 + tick / 10
            recorder.joints(None if tick == 7 else sweep(tick / 10 - 2 * (tick >= 40), 5))
            recorder.frame(barcoded(tick, size)[..., :: -1 if bgr else 1], bgr=bgr)
            if tick in (30, 41, 60):
                recorder.stage({30: "rewind", 41: "correct", 60: "model"}[tick])
            if tick == 40:
                recorder.rewind(102.0)
            if tick == 60:
                recorder.correction(accepted=True)
                recorder.gripper(True)
        recorder.outcome("success")
    (episode,) = project.build(joints=5).dataset.episodes()
    meta = episode.meta
    assert (meta["task"], meta["state_dim"], meta["rewinds"], meta["failed_reads"]) == ("stack it", 6, 1, 1)
    shown = [barcode(episode.frame(step)) for step in range(meta["steps"])]
    assert shown == episode.extras()["source_frame"].tolist() and not set(shown) & set(range(21, 41))
    assert np.allclose(Image.open(episode.frame(0)).getpixel((8, 62)), (200, 30, 30), atol=8)


def test_what_was_written_survives_a_crash_of_the_client(project):
    client = """
import os, sys, corrnb, numpy as np
recorder = corrnb.Recorder(sys.argv[1], fps=10)
for tick in range(55):
    recorder.joints([tick] * 6, tick / 10)
    recorder.frame(np.full((48, 64, 3), 4 * tick, np.uint8), tick / 10)
recorder.rewind(1, 2)
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", client, project.a]).returncode == -9
    assert len((project.a / "recording/states.csv").read_text().splitlines()) == 56
    assert "rewind" in (project.a / "log.jsonl").read_text()
    with av.open(project.a / "recording/top.mp4") as video:
        assert len(list(video.decode(video=0))) >= 45
    assert project.row()["reason"] == "missing:pi05_a.json"


def test_a_client_mistake_is_refused_and_an_unfinished_run_is_aborted(project):
    with corrnb.Recorder(project.a) as recorder:
        for mistake in (
            lambda: recorder.joints([1, 2]),
            lambda: recorder.stage("corect"),
            lambda: recorder.gripper(0.4),
            lambda: recorder.frame(np.zeros((4, 4, 3))),
            lambda: recorder.correction(True),
            lambda: corrnb.Recorder(project.a),
        ):
            with pytest.raises(corrnb.Refusal):
                mistake()
    assert project.row()["reason"] == "outcome=aborted"


def test_each_demo_run_shows_what_its_name_says(project):
    write_demo(project.runs)
    index = project.build(image_side=320).index
    assert {stem[12:]: sorted(codes(row)) for stem, row in index.items() if row["findings"]} == {
        "block_knocked": ["seam_scene"],
        "camera_frozen": ["frozen_camera"],
        "rewind_unlogged": ["retried_grasp", "rewind_unlogged", "seam_gripper", "seam_jump"],
        "rewind_short": ["seam_jump"],
        "camera_late": ["camera_latency"],
    }
    assert [stem[12:] for stem, row in index.items() if not row["used"]] == ["failure", "rewind_unlogged"]


def test_the_demo_is_seeded_and_never_replaces_other_files(tmp_path):
    first = snapshot(write_demo(tmp_path / "demo", runs=1)[0])
    assert snapshot(write_demo(tmp_path / "demo", runs=1, seed=1)[0]) != first
    assert snapshot(write_demo(tmp_path / "demo", runs=1)[0]) == first
    with pytest.raises(corrnb.Refusal, match="not a demo run"):
        write_demo(tmp_path)


@pytest.mark.parametrize("failed", [-1, None, [], [1.0, 2.0], [None] * 6])
def test_a_failed_read_costs_only_that_reading(project, failed):
    with corrnb.Recorder(project.a, fps=10) as recorder:
        recorder.joints(-1, ts=0)
        for tick in range(50):
            recorder.joints(failed if tick == 20 else [10 + tick] * 6, ts=tick / 10)
            recorder.frame(None if tick == 30 else np.full((48, 64, 3), 5 * tick, np.uint8), ts=tick / 10)
        recorder.outcome("success")
    episode = project.build().dataset.episode("pi05_a")
    assert episode.meta["failed_reads"] == 2 and episode.arrays()["state"][20, 0] == pytest.approx(30)
