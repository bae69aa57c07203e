"""Runs with several cameras, several grippers and recorded commands, from the recorder to an export."""

import json
import time

import cv2
import numpy as np
import pytest
from lerobot_data import frames_of, rows_of
from support import barcode, barcoded, codes, snapshot, sweep

import corrnb
from corrnb.export import export_dataset
from corrnb.recording import recorder as recording

ARM = {"joints": ["l0", "left", "r0", "r1"], "grippers": ["left", "right:100:20"], "cameras": ["top", "wrist"]}


def record(folder, frozen=False):
    """The left gripper closes at 3 s. The right one is told to at 6 s, in a pause, and stops half way."""
    with corrnb.Recorder(folder, **ARM, fps=20) as recorder:
        for tick in range(201):
            t = tick / 20
            pose = sweep(np.interp(t, [0, 5, 8, 10], [0, 5, 5, 7]), 3)
            recorder.joints(pose, t, grippers={"right": np.interp(t, [6, 6.5], [100, 60])})
            recorder.command(pose + 2, t)
            recorder.frame(barcoded(tick, joints=pose), t)
            if tick % 2 == 0:
                shown = min(tick, 20) if frozen and tick < 80 else tick
                recorder.frame(barcoded(5000 + shown, (128, 72), sweep(shown / 20, 3)), t, camera="wrist")
        recorder.gripper(True, 3)
        recorder.gripper(20, 6, name="right")
        recorder.outcome("success")


def shown(episode, camera):
    pictures = episode.pictures(range(episode.meta["steps"]), camera)
    return [barcode(cv2.imdecode(np.frombuffer(pictures[step], np.uint8), 1)) for step in sorted(pictures)]


@pytest.mark.parametrize("pictures", ["frames", "video"])
def test_two_cameras_and_two_grippers_reach_the_export(project, pictures):
    record(project.a)
    assert "wrist.mp4. To use it, set cameras = top, wrist" in str(project.build())
    result = project.build(cameras="top, wrist", pictures=pictures, actions="commands", image_side=128)
    (episode,) = result.dataset.episodes()
    meta, t, (state, actions) = (
        episode.meta,
        episode.extras()["t_recorded"],
        episode.arrays("state", "actions").values(),
    )
    assert (meta["corrnb_format"], meta["state_names"]) == (2, ["l0", "left", "r0", "r1", "right"])
    assert np.array_equal(state[:, 1], t > 2.99) and np.allclose(state[:, 4], np.interp(t, [6, 6.5], [0, 0.5]))
    assert set(range(56, 75)) <= set(np.rint(10 * t)) and 78 not in np.rint(10 * t) and actions[-1, 4] == 1
    assert np.allclose(actions[10, [0, 2, 3]], sweep(1.05, 3) + 2, atol=1e-4)
    ticks = np.rint(20 * t).astype(int)
    assert shown(episode, "top") == ticks.tolist() and shown(episode, "wrist") == (5000 + ticks).tolist()
    assert bool(list(episode.path.rglob("*.jpg"))) == (pictures == "frames") and "not used" not in str(result)
    out = export_dataset("mine", robot_type="two arms", gripper_values="0,1,100,20", delta_actions=True, progress=False)
    assert frames_of(out.path, "observation.images.wrist") == (5000 + ticks).tolist()
    assert out.encoded == (2 * len(t) if pictures == "frames" else 0)
    assert np.allclose(np.array(rows_of(out.path)["observation.state"].to_pylist())[:, 4], 100 - 80 * state[:, 4])
    assert json.loads((out.path / "meta/info.json").read_text())["robot_type"] == "two arms"
    config = (out.path / "openpi_config.py").read_text()
    assert "IS_JOINT = (True, False, True, True, False)" in config and "'left_wrist_0_rgb': 'wrist_image'" in config
    compile(config, "openpi_config.py", "exec")


@pytest.mark.parametrize("pictures", ["frames", "video"])
def test_a_second_camera_is_checked_and_mended(project, pictures):
    record(project.a, frozen=True)
    options = {"cameras": ["top", "wrist"], "pictures": pictures}
    (found,) = (f for f in project.row(**options)["findings"] if f["code"] == "frozen_camera")
    assert found["camera"] == "wrist" and found["message"].startswith("Camera wrist")
    before = snapshot(project.episodes)
    path = project.episodes / "pi05_a" / ("wrist.mp4" if pictures == "video" else "frames_wrist/000007.jpg")
    path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(corrnb.Refusal, match="stored"):
        export_dataset("mine", progress=False)
    assert project.build(**options).done == {"pi05_a": "built"} and snapshot(project.episodes) == before
    (project.a / "recording/wrist_frame_log.csv").unlink()
    assert "source_lost" in codes(project.row(**options))


def test_the_usual_arm_stays_in_format_1_and_lacks_nothing_silently(built):
    assert {episode.meta["corrnb_format"] for episode in built.build().dataset.episodes()} == {1}
    other = {"data_root": built.path / "other", "runs_root": built.runs}
    assert built.row(cameras="top,side", **other)["reason"] == "missing:side.mp4,side_frame_log.csv"
    assert "no row of the type 'command'" in built.row(actions="commands", **other)["reason"]
    assert "Name it with the setting grippers" in built.row(grippers="jaw", **other)["reason"]


@pytest.mark.parametrize("live", [True, False])
def test_a_slow_encoder_drops_only_live_pictures_and_mislabels_none(project, monkeypatch, live):
    encode = recording._Encoder.add
    monkeypatch.setattr(recording._Encoder, "add", lambda *given: (time.sleep(0.02), encode(*given)))
    taken = {}
    with corrnb.Recorder(project.a, fps=5) as recorder:
        picture = barcoded(0)
        for tick in range(40):
            picture[:] = barcoded(tick)  # A driver fills the same buffer each time.
            taken[ts := time.monotonic() if live else float(tick)] = tick
            recorder.frame(picture, ts)
    log = np.loadtxt(project.a / "recording/top_frame_log.csv", delimiter=",", skiprows=1)
    dropped = json.loads((project.a / "recording/top_meta.json").read_text()).get("dropped_frames", 0)
    footage = corrnb.video.footage.Video(project.a / "recording/top.mp4")
    frames = footage.read(log[:, 0], lambda _, frame: barcode(frame.to_ndarray(format="rgb24")))
    assert (
        list(frames.values()) == [taken[ts] for ts in log[:, 1]] and len(log) + dropped == 40 and bool(dropped) == live
    )
