"""The report and the explorer on two arms with two cameras, recorded as runs and as a LeRobot dataset."""

import json
import re

import cv2
import numpy as np
import pandas as pd
import pytest
from building.survival import wait_for
from lab import explorer_page, jupyter_lab
from playwright.sync_api import expect
from support import T0, barcode, barcoded, snapshot, sweep, write_video

import corrnb
from corrnb.explorer import steps
from corrnb.explorer.session import Session
from corrnb.report import charts
from corrnb.report.report import Report

NAMES = ["left_0", "left_1", "left_gripper", "right_0", "right_1", "right_gripper"]
CAMERAS = {"top": 0, "wrist": 10_000}  # What each adds to its barcodes.
ROWS = 300


def states(scale=1.0):
    """Ten seconds, with a pause from 3 s to 6 s. One gripper closes slowly before it, and the other at once after."""
    t = np.arange(ROWS) / 30
    joints = scale * sweep(np.interp(t, [0, 3, 6, 10], [0, 3, 3, 7]), 4)
    return np.column_stack([joints[:, :2], np.interp(t, [0.5, 1.5], [100, 0]), joints[:, 2:], t > 8])


def write_lerobot(root, scale=1.0):
    """Two episodes in format v2.1. The second one's barcodes start at 1000."""
    state = {"dtype": "float32", "shape": [6], "names": NAMES}
    video = {"dtype": "video", "shape": [72, 96, 3], "names": ["height", "width", "channels"]}
    features = {"observation.state": state, "action": state} | {f"observation.images.{c}": video for c in CAMERAS}
    features["timestamp"] = {"dtype": "float32", "shape": [1], "names": None}
    for key in ("frame_index", "episode_index", "index", "task_index"):
        features[key] = {"dtype": "int64", "shape": [1], "names": None}
    info = {
        "codebase_version": "v2.1",
        "fps": 30,
        "total_episodes": 2,
        "total_frames": 2 * ROWS,
        "total_tasks": 1,
        "chunks_size": 1000,
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
        "features": features,
    }
    for folder in ("meta", "data/chunk-000", *(f"videos/chunk-000/observation.images.{c}" for c in CAMERAS)):
        (root / folder).mkdir(parents=True)
    (root / "meta/info.json").write_text(json.dumps(info))
    (root / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "fold"}\n')
    listed = (json.dumps({"episode_index": number, "tasks": ["fold"], "length": ROWS}) for number in range(2))
    (root / "meta/episodes.jsonl").write_text("\n".join(listed))
    for number in range(2):
        poses = list(states(scale * (1 + number / 10)).astype(np.float32))
        rows = np.arange(ROWS)
        table = {"observation.state": poses, "action": poses, "timestamp": (rows / 30).astype(np.float32)}
        table |= {"frame_index": rows, "episode_index": number, "index": rows + number * ROWS, "task_index": 0}
        pd.DataFrame(table).to_parquet(root / f"data/chunk-000/episode_{number:06d}.parquet")
        for camera, first in CAMERAS.items():
            pictures = (barcoded(first + 1000 * number + row, joints=pose) for row, pose in enumerate(states()))
            write_video(root / f"videos/chunk-000/observation.images.{camera}/episode_{number:06d}.mp4", pictures)
    return root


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


@pytest.fixture(params=["frames", "video", "lerobot-v2.1", "lerobot-v3"])
def made(request, project):
    """A dataset, and the name of its run whose barcodes start at 1000."""
    if request.param in ("frames", "video"):
        record(project.a)
        return project.build(pictures=request.param, cameras=list(CAMERAS)).dataset, "pi05_a"
    source = write_lerobot(project.path / "theirs")
    if request.param == "lerobot-v3":  # Its episodes share their video files.
        corrnb.clean(source, source := project.path / "v3", format="lerobot-v3", trim="none", report=False)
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
    assert (float(seconds), float(at)) == pytest.approx((2.5, 3.5), abs=0.15)
    bars = charts.timeline_figure(dataset.episode(run).timeline()).axes[1]
    assert [label.get_text() for label in bars.get_yticklabels()] == [*NAMES[2::3], "fate"]


@pytest.mark.parametrize("scale, factor, unit", [(np.pi / 180, 180 / np.pi, "°"), (1, 1, ""), (60, 1, "")])
def test_only_radians_are_drawn_as_degrees(project, scale, factor, unit):
    dataset = corrnb.check(write_lerobot(project.path / "theirs", scale), report=False).dataset
    view = Session(dataset.path).answer("details", run="episode_000000")["views"]["raw"]
    assert view["unit"] == unit and view["joints"][0] == pytest.approx(states(scale)[:, 0] * factor, abs=0.01)
    assert all(sentence in Report(dataset, workers=1).verdict.html for sentence in dataset.info["inferred"])


def test_a_source_is_not_called_ready_while_it_holds_an_episode_that_cannot_be_read(project):
    source = write_lerobot(project.path / "theirs")
    (source / "data/chunk-000/episode_000001.parquet").write_bytes(b"torn")
    dataset = corrnb.check(source, report=False).dataset
    _, headline, sentence = Session(dataset.path).answer("overview")["verdict"]
    assert (
        headline == "Do not train on the source." and "1 episode that failed a check or could not be read" in sentence
    )


def test_a_trial_on_a_source_is_what_the_button_then_builds(project):
    (project.path / "settings.ini").write_text("[corrnb]\nreport = no\n")
    before = snapshot(source := write_lerobot(project.path / "theirs"))
    dataset = corrnb.check(source, drop=[0]).dataset
    session = Session(dataset.path)
    usual = session.answer("overview")
    assert session.answer("unsaved", values=usual["trimming"])["lines"] == {}
    values = usual["trimming"] | {"trim": "ends"}
    parts = [session.answer("trim_all", values=values, start=0)]
    while parts[-1]["done"] < parts[-1]["of"]:
        parts.append(session.answer("trim_all", values=values, start=parts[-1]["done"]))
    assert "error" not in session.answer("build", tried=values)
    wait_for(lambda: session.answer("progress")["status"] is not None)
    promised = sum(sum(part["tried"]) for part in parts)
    assert usual["totals"]["steps"] < promised == session.answer("overview")["totals"]["steps"] == ROWS
    session.answer("save", values={"trim": "creeping"})
    assert corrnb.build("theirs").dataset.settings.trim == "creeping" and snapshot(source) == before


def test_a_source_in_the_browser(project, tmp_path_factory):
    corrnb.check(write_lerobot(project.path / "theirs"), dataset="corr_v1", report=False)
    with jupyter_lab(project.path, tmp_path_factory.mktemp("home")) as address, explorer_page(address) as page:
        ui = page.locator(".cx")
        expect(ui.locator(".cx-band .cx-filled")).to_have_count(2)
        ui.get_by_text("What was inferred").click()
        expect(ui.get_by_text("Cameras: top, wrist.")).to_be_visible()
        ui.focus()
        page.keyboard.press("c")
        expect(ui.locator(".cx-screen canvas")).to_have_attribute("data-camera", "wrist")
        expect(ui.get_by_role("combobox", name="Camera", exact=True)).to_have_value("wrist")
        expect(ui.get_by_label("creep_threshold")).to_be_hidden()
        ui.get_by_label("trim", exact=True).select_option("none")
        expect(ui.locator(".cx-trial tr").last.locator("td").nth(2)).to_have_text(str(ROWS))
        page.screenshot(path=project.path / "explorer.png")
        assert [error for error in page.errors if "blob:" in error] == []
