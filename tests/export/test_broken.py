"""`corrnb check` reports what is wrong with a LeRobot dataset, and goes on. `import` says the same."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lerobot_data import ROWS, columns, origins, relist, write_lerobot
from support import KIT, barcode, barcoded, codes, edit, write_video

import corrnb
from corrnb.export import import_lerobot
from corrnb.lerobot import layout
from corrnb.running.tables import check_tables

VIDEO = "videos/observation.images.front"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    root = tmp_path_factory.mktemp("sound")
    return {version: write_lerobot(root / version, version, 3, ["front"]) for version in ("v2.1", "v3.0")}


def check(source, **options):
    return corrnb.check(source, report=False, progress=False, workers=1, **options)


def second(root, kind):
    return sorted(root.rglob(f"episode_*.{kind}"))[1]


def frames(count, size=(96, 72)):
    return lambda root: write_video(second(root, "mp4"), (barcoded(1000 + row, size) for row in range(count)))


def column(name, change):
    def spoil(root):
        table = pq.read_table(path := second(root, "parquet"))
        values = change(np.array(table[name].to_pylist()))
        changed = pa.array(values.tolist(), table.schema.field(name).type)
        pq.write_table(table.set_column(table.column_names.index(name), name, changed), path)

    return spoil


def stated(old, new):
    return lambda root: edit(root / layout.INFO, old, new, 1)


def with_nan(values):
    values[100, 2] = np.nan
    return values


@pytest.mark.parametrize(
    ("version", "spoil", "unused", "said"),
    [
        ("v3.0", lambda root: relist(root, 1, **{f"{VIDEO}/from_timestamp": 0.0}), [0, 1], "Episodes 0 and 1 claim"),
        ("v3.0", lambda root: relist(root, 1, **{f"{VIDEO}/file_index": np.nan}), [1], "meta/episodes"),
        ("v3.0", lambda root: relist(root, 1, **{f"{VIDEO}/to_timestamp": 12.0}), [1], "has 270 rows, and 3.00 s"),
        ("v3.0", lambda root: relist(root, 1, length=200), [1], "has 270 steps of episode 1"),
        ("v3.0", lambda root: relist(root, 1, dataset_from_index=0), [], "index_wrong"),
        ("v2.1", lambda root: relist(root, 1, tasks=["wave"]), [1], "'wave', but its rows point at 'lift'"),
        ("v2.1", lambda root: relist(root, 2, episode_index=1, length=9), [1], "listed twice"),
        ("v2.1", column("task_index", lambda x: x + 7), [1], "task_index 7"),
        ("v2.1", column("index", lambda x: x - 5), [], "index column of episode 1"),
        ("v2.1", column("timestamp", lambda x: x / 2), [1], "run at 60 a second"),
        ("v2.1", column("action", with_nan), [1], "not a finite number in 1 row"),
        ("v2.1", column("observation.state", np.radians), [1], "in other units"),
        ("v2.1", frames(200), [1], "no frame at 6.67 s"),
        ("v2.1", frames(2 * ROWS), [1], "540 frames for 270 rows"),
        ("v2.1", frames(ROWS, (128, 72)), [1], "is 128 × 72"),
        ("v2.1", stated('"total_episodes": 3', '"total_episodes": 2'), [], "total_episodes = 2, and there are 3"),
        ("v2.1", lambda root: edit(root / layout.EPISODES_V2, "}", "", 1), [], "line 1 is not JSON"),
    ],
)
def test_a_fault_is_named_and_the_rest_goes_on(project, sound, version, spoil, unused, said):
    spoil(root := shutil.copytree(sound[version], project.path / "theirs"))
    result = check(root)
    assert [int(stem[-6:]) for stem, row in result.index.items() if not row["used"]] == unused
    assert result.status == 1 and said in str(result) and ("download" not in str(result) or "JSON" in said)


@pytest.mark.parametrize(
    ("spoil", "code", "steps"),
    [
        (frames(ROWS - 1), "video_short", ROWS - 1),
        (frames(ROWS + 1), "video_long", ROWS),
        (column("frame_index", lambda x: x + (x > 9)), "frame_index_wrong", ROWS),
        (column("timestamp", lambda x: x + 0.004 * np.sin(7 * x)), "timestamps_uneven", ROWS),
        (column("timestamp", lambda x: 0 * x + 1.7e9), "timestamps_uneven", ROWS),
        (
            column("observation.state", lambda x: x * [1, 1, 1, 1, 1, -1] + [0, 0, 0, 0, 0, 65]),
            "gripper_reversed",
            ROWS,
        ),
    ],
)
def test_what_can_be_used_warns_and_its_clean_copy_is_sound(project, sound, spoil, code, steps):
    spoil(root := shutil.copytree(sound["v2.1"], project.path / "theirs"))
    result = corrnb.clean(root, "out", trim="none", report=False, progress=False, workers=1)
    assert [code in codes(row) for row in result.checked.index.values()] == [False, True, False]
    assert result.checked.status == 0 and code in str(result) and len(origins(result.copy.path)) == 2 * ROWS + steps
    assert check_tables("out")[1] == 0


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_a_sound_dataset_has_no_finding(project, sound, version):
    result = check(sound[version])
    assert result.status == 0 and not any(row["findings"] for row in result.index.values())
    assert not result.dataset.info["findings"] and check(sound[version]).decoded == 0


def test_a_dataset_with_no_readable_episode_is_still_reported(project, sound):
    root = shutil.copytree(sound["v2.1"], project.path / "theirs")
    for path in root.rglob("*.parquet"):
        path.write_text("version https://git-lfs.github.com/spec/v1")
    result = corrnb.check(root, progress=False)
    assert result.status == 1 and str(result).count("git lfs pull") == 3 and result.report.is_file()


@pytest.mark.parametrize(
    "names", [{"motors": ["a", "b", "c", "d", "e", "jaw"]}, [["a", "b", "c", "d", "e", "jaw"]], None]
)
def test_names_in_any_shape_or_none(project, names):
    root = write_lerobot("theirs", episodes=1, cameras=[])
    stored = json.loads((root / layout.INFO).read_text())
    stored["features"][layout.STATE]["names"] = names
    (root / layout.INFO).write_text(json.dumps(stored))
    assert check(root).dataset.settings.robot.gripper_columns == (-1,)


def test_import_and_its_build_name_the_reversed_grippers_that_check_names(project):
    def two_reversed(number):
        flip = np.array([[1] * 5 + [-1], [0] * 5 + [65]]) if number in (2, 5) else [1, 0]
        return {key: values[60:160] * flip[0] + flip[1] for key, values in columns(number).items()}

    root = write_lerobot("theirs", episodes=7, cameras=["front"], columns=two_reversed)
    imported = import_lerobot(root, progress=False)
    built = corrnb.build("imported", runs_root=imported.path, image_side=32, report=False)
    for result in (check(root), built):
        assert [stem[-1] for stem, row in result.index.items() if "gripper_reversed" in codes(row)] == ["2", "5"]
    assert str(imported).count("gripper_reversed") == 2


def test_import_mends_open_groups_and_short_videos(project):
    options = {"x264-params": "keyint=48:bframes=3:b-adapt=0:open-gop=1:scenecut=0"}
    root = write_lerobot("theirs", "v3.0", 3, ["front"], columns, codec="libx264", options=options)
    relist(root, 2, **{f"{VIDEO}/to_timestamp": (3 * ROWS - 1) / 30})
    result = import_lerobot(root, progress=False)
    assert not result.problems and "without its last row" in str(result)
    built = corrnb.build("theirs", runs_root=result.path, joints=5, image_side=96, report=False)
    for number, episode in enumerate(built.dataset.episodes()):
        rows = np.rint(episode.extras()["t_recorded"] * 30)
        assert [barcode(episode.frame(step)) for step in range(len(rows))] == (1000 * number + rows).tolist()
    assert built.totals["episodes"] == 3


@pytest.mark.skipif(not KIT.is_dir(), reason="needs the kit")
@pytest.mark.parametrize(
    ("name", "steps", "said"),
    [
        ("merge_points_at_wrong_video", [], "Episodes 1 and 3 claim"),
        ("merge_left_stale_task_index", [120], "Episode 1 is listed with"),
        ("videos_one_frame_short", [119, 119], "without its last row"),
        ("two_tasks_in_one_episode", [120], ""),
        ("nan_in_episode_list", [120], "meta/episodes"),
        ("depth_camera_chosen", [120], "Depth, not checked"),
    ],
)
def test_the_kit(project, name, steps, said):
    result = check(KIT / "faults/lerobot" / name)
    assert [row["steps"] for row in result.index.values() if row["used"]] == steps and said in str(result)


def test_videos_of_no_feature_are_named_and_a_task_may_be_typed_otherwise(project):
    root = write_lerobot(project.path / "theirs")
    relist(root, 0, tasks=[" Lift."])
    info = json.loads((root / "meta/info.json").read_text())
    del info["features"]["observation.images.wrist"]
    (root / "meta/info.json").write_text(json.dumps(info))
    cleaned = corrnb.clean(root, report=False, trim="none")
    assert cleaned.copy.episodes == 2 and "there are videos of observation.images.wrist" in str(cleaned.checked)
    assert "Not carried over: the videos of observation.images.wrist" in str(cleaned.copy)
