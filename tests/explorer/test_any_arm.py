"""The report and the explorer on two arms with two cameras, recorded as runs and as a LeRobot dataset."""

import re

import cv2
import numpy as np
import pytest
from arms import CAMERAS, NAMES, states, two_arms
from building.survival import wait_for
from lerobot_data import ROWS
from support import T0, barcode, barcoded, snapshot

import corrnb
from corrnb.explorer import steps
from corrnb.explorer.session import Session
from corrnb.report import charts
from corrnb.report.report import Report


def record(folder):
    arm = {"joints": NAMES, "grippers": ["left_gripper:100:0", "right_gripper"], "cameras": list(CAMERAS)}
    with corrnb.Recorder(folder, fps=30, **arm) as recorder:
        for row, pose in enumerate(states()):
            now = T0 + row / 30
            recorder.joints(pose[[0, 1, 3, 4]], now)
            recorder.gripper(pose[2], now, name="left_gripper")
            recorder.gripper(pose[5], now, name="right_gripper")
            for camera, first in CAMERAS.items():
                recorder.frame(barcoded(first + 1000 + row, joints=pose), now, camera=camera)
        recorder.outcome("success")


@pytest.fixture(params=["frames", "video", "v2.1", "v3.0"])
def made(request, project):
    """A dataset, and the name of its run whose barcodes start at 1000."""
    if request.param in ("frames", "video"):
        record(project.a)
        return project.build(pictures=request.param, cameras=list(CAMERAS)).dataset, "pi05_a"
    source = two_arms(project.path / "theirs", request.param)
    return corrnb.check(source, dataset="mine", report=False).dataset, "episode_000001"


def shown(session, run, view, step, camera):
    while not (answer := session.answer("pictures", run=run, view=view, steps=[step], camera=camera))["about"][0][
        "exact"
    ]:
        pass
    return barcode(cv2.imdecode(np.frombuffer(answer["pictures"][0], np.uint8), cv2.IMREAD_COLOR))


def test_every_camera_and_every_gripper_is_shown_in_both(made):
    dataset, run = made
    session = Session(dataset.path)
    for name, view in session.answer("details", run=run)["views"].items():
        assert view["gripperNames"] == NAMES[2::3] and view["names"] == NAMES[:2] + NAMES[3:5]
        assert len(set(view["grippers"][0])) > 5 and len(set(view["grippers"][1])) == 2
        for camera, first in CAMERAS.items():
            for step in (len(view["t"]) - 1, 7):
                assert shown(session, run, name, step, camera) == first + 1000 + round(30 * view["t"][step])
    assert len(steps(dataset, run).filter(regex="^state_|^action_").columns) == 12

    drawing = Report(dataset, workers=1).episodes.html
    assert "could not be drawn" not in drawing
    for camera in CAMERAS:
        assert drawing.count(f'alt="The kept picture: {camera},') == 8 * len(dataset.index)
        assert drawing.count(f'alt="Beside a gap: {camera},') == 2 * len(dataset.index)
    ((seconds, at),) = set(re.findall(r"pause trimmed: (\S+) s at (\S+) s", drawing))
    assert 2.9 < float(at) < 3.6 and float(at) + float(seconds) == pytest.approx(6, abs=0.15)
    bars = charts.timeline_figure(dataset.episode(run).timeline()).axes[1]
    assert [label.get_text() for label in bars.get_yticklabels()] == [*NAMES[2::3], "fate"]


@pytest.mark.parametrize("scale, factor, unit", [(np.pi / 180, 180 / np.pi, "°"), (1, 1, ""), (60, 1, "")])
def test_only_radians_are_drawn_as_degrees(project, scale, factor, unit):
    dataset = corrnb.check(two_arms(project.path / "theirs", scale=scale), report=False, report_detail=0).dataset
    view = Session(dataset.path).answer("details", run="episode_000000")["views"]["raw"]
    assert view["unit"] == unit and view["joints"][0] == pytest.approx(states(scale)[:, 0] * factor, abs=0.01)
    assert all(sentence in Report(dataset, workers=1).verdict.html for sentence in dataset.info["inferred"])


def test_a_source_is_not_called_ready_while_it_holds_an_episode_that_cannot_be_read(project):
    source = two_arms(project.path / "theirs")
    (source / "data/chunk-000/episode_000001.parquet").write_bytes(b"torn")
    dataset = corrnb.check(source, report=False).dataset
    _, headline, sentence = Session(dataset.path).answer("overview")["verdict"]
    assert (
        headline == "Do not train on the source." and "1 episode that failed a check or could not be read" in sentence
    )


def test_a_trial_on_a_source_is_what_the_button_then_builds(project):
    (project.path / "settings.ini").write_text("[corrnb]\nreport = no\n")
    before = snapshot(source := two_arms(project.path / "theirs"))
    dataset = corrnb.check(source, drop=[0]).dataset
    session = Session(dataset.path)
    usual = session.answer("overview")
    unsaved = session.answer("unsaved", values=usual["trimming"])
    assert unsaved["lines"] == {} and [row["name"] for row in unsaved["origins"]] == ["source"]
    assert "last build alone" in session.answer("details", run="episode_000000")["meaning"]
    values = usual["trimming"] | {"trim": "ends"}
    parts = [session.answer("trim_all", values=values, start=0)]
    while parts[-1]["done"] < parts[-1]["of"]:
        parts.append(session.answer("trim_all", values=values, start=parts[-1]["done"]))
    assert "error" not in session.answer("build", tried=values)
    wait_for(lambda: session.answer("progress")["status"] is not None)
    promised = sum(sum(part["tried"]) for part in parts)
    assert usual["totals"]["steps"] < promised == session.answer("overview")["totals"]["steps"] == 2 * ROWS
    assert session.answer("overview")["trimming"] == usual["trimming"]
    assert session.answer("unsaved", values=usual["trimming"])["lines"] == {"trim": "pauses"}
    session.answer("save", values={"trim": "creeping"})
    assert corrnb.build("theirs").dataset.settings.trim == "creeping" and snapshot(source) == before


def test_an_episode_that_the_settings_file_drops_is_not_called_rejected(project):
    (project.path / "settings.ini").write_text("[corrnb]\nreport = no\ndrop = 0\n")
    shown = Session(corrnb.check(two_arms(project.path / "theirs")).path).answer("details", run="episode_000000")
    assert "drop in settings.ini" in shown["meaning"] and "setting drop" in shown["whyNotAccept"]
