import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import KIT, barcode, barcoded, command, edit, set_result, snapshot, sweep, write_video

import corrnb
from corrnb import Refusal
from corrnb.export import export_dataset, import_lerobot
from corrnb.export.importing import copy_clip
from corrnb.lerobot.layout import DATA_V2, VIDEO_V2
from corrnb.video.reading import read_frames

STEPS = 121
TIMES = np.arange(STEPS) / 30
OPENING = np.where(TIMES < 2, 60, 5) + TIMES


def write_lerobot(joints=None, gripper=OPENING, cameras=("front",), robot="so101_follower", name="gripper.pos", **more):
    """Two v2.1 episodes of a five-joint arm, with the columns that LeRobot's recorder gives them."""
    root, state = Path("theirs"), np.column_stack([sweep(TIMES, 5) if joints is None else joints, gripper])
    poses = {"dtype": "float32", "shape": [6], "names": name and [*(f"motor_{at}.pos" for at in range(5)), name]}
    features = {f"observation.images.{camera}": {"dtype": "video", "shape": [72, 96, 3]} for camera in cameras}
    for number in range(2):
        columns = {"observation.state": state.tolist(), "action": state.tolist(), "timestamp": TIMES.astype("f4")}
        columns |= {"frame_index": range(STEPS), "episode_index": [number] * STEPS, "task_index": [number] * STEPS}
        columns |= {key: values[number] for key, values in more.items()}
        places = {"episode_chunk": 0, "episode_index": number}
        for path in (
            root / DATA_V2.format(**places),
            *(root / VIDEO_V2.format(video_key=k, **places) for k in features),
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".mp4":
                write_video(path, map(barcoded, range(STEPS)))
            else:
                pq.write_table(pa.table(columns), path)
    features |= {"observation.state": poses, "action": poses} | {key: {"dtype": "bool", "shape": [1]} for key in more}
    info = {"codebase_version": "v2.1", "fps": 30, "robot_type": robot, "data_path": DATA_V2, "video_path": VIDEO_V2}
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(info | {"features": features}))
    lists = {"episodes": [{"episode_index": number, "length": STEPS} for number in range(2)]}
    lists["tasks"] = [{"task_index": number, "task": task} for number, task in enumerate(["lift", "stapeln, größer"])]
    for file, rows in lists.items():
        (root / f"meta/{file}.jsonl").write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    return root


def imported(source="theirs", **options):
    result = import_lerobot(source, progress=False, **options)
    settings = {"joints": result.joints, "image_side": 96, "report": False}
    corrnb.build(result.path.name, runs_root=result.path, progress=False, **settings)
    return result, corrnb.open_dataset(result.path.name).episodes()


@pytest.mark.parametrize("format", ["lerobot-v2.1", "lerobot-v3"])
def test_an_export_comes_back(built, format):
    set_result(built.a, simulated=True, task="own task")
    set_result(built.b, simulated=True)
    shutil.rmtree(built.dataset)
    built.build()
    export_dataset("mine", "theirs", format=format, progress=False)
    for before, after in zip(corrnb.open_dataset("mine").episodes(), imported()[1], strict=True):
        steps = after.meta["steps"]
        assert steps == before.meta["steps"] - 1
        assert np.allclose(after.arrays()["state"], before.arrays()["state"][:steps], atol=1e-5)
        assert after.meta["step_modes"] == before.meta["step_modes"][:steps]
        assert all(barcode(after.frame(step)) == barcode(before.frame(step)) for step in range(steps))
        assert all(after.meta[key] == before.meta[key] for key in ("task", "simulated", "corrections_accepted"))
        assert after.meta["assumed"] == ["outcome"]


def test_the_printed_command_builds_whatever_the_settings(project):
    (project.path / "settings.ini").write_text("[corrnb]\njoint_units = radians\ntime_units = ms\nimage_side = 96\n")
    before = snapshot(write_lerobot(cameras=("wrist", "front")))
    done = command("corrnb", "import", "--from", "theirs", cwd=project.path)
    assert done.returncode == 0 and snapshot("theirs") == before
    for said in ("camera observation.images.wrist", "how far the gripper is open", "leader", "Assumed"):
        assert said in done.stdout
    assert command(*shlex.split(done.stdout.splitlines()[-1]), "--no-report", cwd=project.path).returncode == 0
    episodes = corrnb.open_dataset("theirs").episodes()
    assert [episode.meta["task"] for episode in episodes] == ["lift", "stapeln, größer"]
    assert (episodes[0].meta["assumed"], episodes[0].meta["human_verdict"]) == (["outcome", "stage"], None)
    assert np.allclose(episodes[0].arrays()["state"], np.column_stack([sweep(TIMES, 5), TIMES >= 2])[:-1:3], atol=1e-4)


@pytest.mark.parametrize(
    ("theirs", "asked", "answers"),
    [
        ({"cameras": ("left", "right")}, "--camera", {"camera": "right"}),
        ({"name": None}, "--gripper-column", {"gripper_column": "-1"}),
        ({"robot": "other"}, "--gripper-closed", {"gripper_closed": "below"}),
        ({"gripper": 80 - 20 * TIMES}, "--gripper-threshold", {"gripper_threshold": 40.1}),
        ({"gripper": TIMES < 2}, "--gripper-closed", {"gripper_closed": "below"}),
        ({"joints": sweep(TIMES, 5) * 50}, "--units", {"units": "0.02"}),
        ({"joints": np.radians(sweep(TIMES, 5))}, "--units", {"units": "radians"}),
    ],
)
def test_what_is_in_doubt_is_asked(project, theirs, asked, answers):
    write_lerobot(**theirs)
    with pytest.raises(Refusal, match=asked):
        imported()
    assert not (project.path / "outputs").exists()
    state = imported(**answers)[1][0].arrays()["state"]
    assert np.allclose(state, np.column_stack([sweep(TIMES, 5), TIMES >= 2])[:-1:3], atol=1e-4)


def test_a_recorded_outcome_is_used(project):
    write_lerobot(**{"next.success": [TIMES > 9, TIMES > 3.9], "intervention": [TIMES > 9, TIMES >= 3]})
    result, (episode,) = imported()
    assert episode.stem == "pi05_theirs_000001" and "assumed" not in episode.meta
    assert episode.meta["correct_steps"] == 10 and "leave out 1 run without a success" in str(result)
    assert len(imported(assume_success=True)[1]) == 2


@pytest.mark.parametrize(
    ("file", "damage", "said"),
    [
        ("*.mp4", lambda path: write_video(path, map(barcoded, range(50))), "no frame at 1.67 s"),
        ("*.mp4", lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        ("*.mp4", Path.unlink, "No such file"),
        ("*.parquet", lambda path: path.write_bytes(path.read_bytes()[:999]), "cannot be read"),
        ("*.parquet", lambda path: pq.write_table(pq.read_table(path)[:9], path), "9 steps"),
    ],
)
def test_a_damaged_episode_does_not_stop_the_others(project, file, damage, said):
    damage(path := min(write_lerobot().rglob(file)))
    result = import_lerobot("theirs", progress=False)
    assert said in result.problems[0] and str(path) in result.problems[0]
    assert sorted(entry.name for entry in result.path.iterdir()) == ["import.json", "pi05_theirs_000001"]


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("info.json", "v2.1", "v1.6", "Convert it"),
        ("info.json", '"data/', '"../data/', "leads out"),
        ("info.json", '"fps"', '"rate"', "lacks 'fps'"),
        ("tasks.jsonl", '"task"', '"text"', "tasks.jsonl"),
    ],
)
def test_damaged_metadata_is_refused(project, file, old, new, said):
    edit(write_lerobot() / "meta" / file, old, new)
    with pytest.raises(Refusal, match=said):
        import_lerobot("theirs", progress=False)


def test_a_torn_list_is_named_and_its_episodes_are_recovered(project):
    edit(write_lerobot() / "meta/episodes.jsonl", "}", "")
    result = import_lerobot("theirs", progress=False)
    assert len(result.runs) == 2 and "line 1" in str(result)


def test_recordings_are_never_replaced(built):
    write_lerobot()
    with pytest.raises(Refusal, match="did not write"):
        import_lerobot("theirs", built.runs, progress=False)


@pytest.mark.parametrize(
    ("codec", "settings"), [("x264", "keyint=2"), ("x264", "keyint=25:bframes=3"), ("x265", "keyint=12:open-gop=1")]
)
def test_a_clip_holds_the_right_frames(tmp_path, codec, settings):
    options = {f"{codec}-params": f"{settings}:b-adapt=0:scenecut=0"}
    write_video(tmp_path / "all.mp4", map(barcoded, range(150)), f"lib{codec}", options)
    for first in (0, 23, 24, 25, 47, 49, 71, 109):
        numbers = np.arange(first, first + 41)
        positions = copy_clip(tmp_path / "all.mp4", tmp_path / "one.mp4", numbers / 30, 30)
        shown = read_frames(tmp_path / "one.mp4", positions, lambda _, frame: barcode(frame.to_ndarray(format="rgb24")))
        assert [shown[position] for position in positions] == numbers.tolist()


@pytest.mark.skipif(not KIT.is_dir(), reason="needs the kit")
def test_the_published_dataset(project):
    result, (episode,) = imported(KIT / "real/lerobot", gripper_threshold=25)
    assert result.command.endswith("--set joints=5") and episode.meta["task"] == "cube into yellow bowl"
    corrnb.build("kit", runs_root=KIT / "real/runs", run="pi05_so101_cube_0", image_side=96, report=False)
    ours, theirs = episode.timeline().state, corrnb.open_dataset("kit").episodes()[0].timeline().state
    assert np.allclose(ours[:, :5] * [1.1404, 0.8780, 0.8411, 1.0288, 1.7015], theirs[: len(ours), :5], atol=0.05)
    actions = pq.read_table(next((KIT / "real/lerobot").rglob("*.parquet")))["action"].to_pylist()
    assert ours[:, -1].tolist() == [action[-1] < 25 for action in actions[:-1:3]]


def test_metadata_as_windows_saves_it_and_a_missing_task(project):
    expected = snapshot(import_lerobot(write_lerobot(), progress=False).path)
    for path in Path("theirs/meta").iterdir():
        path.write_text(path.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    assert snapshot(import_lerobot("theirs", progress=False).path) == expected
    edit(Path("theirs/meta/tasks.jsonl"), '"lift"', "null")
    assert "1 run with no task text" in str(import_lerobot("theirs", progress=False))
