"""Faults of the files that have one right repair cost no episode, are named at once, and are gone from the copy."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lerobot_data import FPS, columns, frames_of, listed, origins, poses, rows_of, write_lerobot
from lerobot_faults import FAULTS, FRONT, WRIST, brief, restate, retable, write_statistics
from support import barcoded, codes, command, write_video

import corrnb
from corrnb.cli.main import main
from corrnb.lerobot import layout
from corrnb.running.tables import check_tables

QUIET = {"report": False, "progress": False, "workers": 1}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    root = tmp_path_factory.mktemp("sound")
    return {version: write_lerobot(root / version, version, 3, columns=brief) for version in ("v2.1", "v3.0")}


@pytest.fixture
def theirs(project, sound):
    return shutil.copytree(sound["v2.1"], project.path / "theirs")


def side_file(root):
    return json.loads((root / layout.SIDE_FILE).read_text())


def found(result):
    return {one["code"]: one["message"] for one in result.dataset.info["findings"]}


@pytest.mark.parametrize("name", FAULTS)
def test_the_copy_has_every_row_with_its_picture_and_no_fault(project, sound, name):
    version, spoil, repaired = FAULTS[name]
    spoil(root := shutil.copytree(sound[version], project.path / "theirs"))
    cleaned = corrnb.clean(root, "out", trim="none", **QUIET)
    copy = cleaned.copy.path
    assert cleaned.status == 0 and origins(copy) == origins_of(sound[version])
    assert frames_of(copy, FRONT) == [20_000 + 1000 * episode + row for episode, row in origins(copy)]
    assert rows_of(copy)[layout.STATE].to_pylist() == rows_of(root)[layout.STATE].to_pylist()
    assert side_file(copy)["repairs"].keys() == repaired and all(code in str(cleaned.checked) for code in repaired)
    assert str(cleaned).count("Repaired: ") == (copy / "README.md").read_text().count("Repaired: ") == len(repaired)
    again = corrnb.check(copy, **QUIET)
    assert again.status == 0 and not repaired & {*found(again), *codes(again.index["episode_000000"])}


def origins_of(root):
    return [(one["episode_index"], row) for one in listed(root) for row in range(one["length"])]


def test_all_faults_of_a_hand_written_dataset_are_named_at_once_and_once(theirs):
    FAULTS["by_hand"][1](theirs)
    said = str(corrnb.check(theirs, **QUIET))
    for words in ("data_path and video_path", "'index', 'task_index'", "'next.done'", "float64", "run at 27"):
        assert said.count(words) == 1


def test_an_episode_with_several_faults_has_them_all_named(theirs):
    retable(theirs, lambda table, number: table.set_column(4, "task_index", pa.array([7 * (number == 1)] * len(table))))
    (theirs / f"videos/chunk-000/{FRONT}/episode_000001.mp4").unlink()
    (theirs / f"videos/chunk-000/{WRIST}/episode_000001.mp4").write_bytes(b"no video")
    reason = corrnb.check(theirs, **QUIET).index["episode_000001"]["reason"]
    assert all(words in reason for words in ("task_index 7", "front/episode_000001", "wrist/episode_000001"))


def test_rows_without_a_task_get_none_by_guessing(theirs):
    retable(theirs, lambda table, _: table.drop_columns("task_index"))
    (path := theirs / layout.EPISODES_V2).write_text(path.read_text().replace('["lift"]', "[]", 1))
    assert [row["used"] for row in corrnb.check(theirs, **QUIET).index.values()] == [False, True, True]


def test_a_camera_without_videos_is_said_once_and_its_advice_works(theirs, capsys):
    shutil.rmtree(theirs / "videos/chunk-000" / WRIST)
    cleaned = corrnb.clean(theirs, "out", **QUIET)
    assert cleaned.status == 1 and cleaned.copy.episodes == 3
    advised = found(cleaned.checked)["camera_absent"].split("corrnb ")[1].split()[:3]
    assert main([*advised, "--from", str(theirs), "--out", "out", "--no-report"]) == 0
    assert "camera_absent" not in capsys.readouterr().out
    assert WRIST not in json.loads((cleaned.copy.path / layout.INFO).read_text())["features"]


def test_videos_that_arrive_later_are_seen(theirs):
    away = shutil.move(theirs / "videos/chunk-000" / WRIST, theirs.parent / "away")
    assert corrnb.check(theirs, **QUIET).dataset.episodes()[0].cameras == ("front",)
    shutil.move(away, theirs / "videos/chunk-000" / WRIST)
    assert corrnb.build("theirs", **QUIET).dataset.episodes()[0].cameras == ("front", "wrist")


def test_one_absent_video_costs_its_episode_or_its_camera(theirs):
    (theirs / f"videos/chunk-000/{WRIST}/episode_000001.mp4").unlink()
    cleaned = corrnb.clean(theirs, "out", **QUIET)
    assert (cleaned.status, cleaned.copy.episodes) == (1, 2) and "corrnb clean --drop 1" in str(cleaned)
    assert corrnb.clean(theirs, "out", drop=[1], **QUIET).status == 0
    without = corrnb.clean(theirs, "out", drop_cameras=["wrist"], **QUIET)
    assert (without.status, without.copy.episodes) == (0, 3) and not list(without.copy.path.rglob(WRIST))
    with pytest.raises(corrnb.Refusal, match="no single camera 'top' to drop. Its cameras are: 'wrist', 'front'"):
        corrnb.clean(theirs, "out", drop_cameras="top", **QUIET)


def test_a_codec_has_several_names(project):
    root = write_lerobot("theirs", episodes=1, cameras=["front"], columns=brief, codec="mpeg4")
    restate(root, lambda info: info["features"][FRONT].update(info={"video.codec": "mp4v"}))
    assert codes(corrnb.check(root, **QUIET).index["episode_000000"]) == {}


def test_a_wall_clock_beside_a_video_that_lacks_its_last_frame(theirs):
    FAULTS["wall_clock"][1](theirs)
    write_video(theirs / f"videos/chunk-000/{FRONT}/episode_000001.mp4", (barcoded(21_000 + n) for n in range(59)))
    copy = corrnb.clean(theirs, "out", trim="none", **QUIET).copy.path
    assert frames_of(copy, FRONT) == [20_000 + 1000 * episode + row for episode, row in origins(copy)]
    assert len(origins(copy)) == 3 * 60 - 1


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda stats: None, ""),
        (lambda stats: stats[layout.STATE].update(std=[1.3 * x for x in stats[layout.STATE]["std"]]), ""),
        (lambda stats: stats[layout.ACTION].update(mean=[0], std=[1]), "has 1 values for action, which has 6"),
        (lambda stats: stats[layout.ACTION].update(mean=[float("nan")] * 6), "6 of the 6 columns of action"),
        (lambda stats: stats.update({FRONT: {"mean": [0.4] * 3, "std": [0.006] * 3}}), "a deviation of 0.006 for 0."),
        (lambda stats: stats.update({FRONT: {"mean": [110] * 3, "std": [50] * 3}}), "a mean of 110"),
        (lambda stats: stats.update(action="none"), "meta/stats.json cannot be read"),
    ],
)
def test_statistics_are_named_only_when_they_are_far_off(theirs, change, said):
    write_statistics(theirs, change)
    message = found(corrnb.check(theirs, run="episode_000000", **QUIET)).get("stats_wrong", "")
    assert said in message and bool(message) == bool(said)


def test_notes_in_info_json_follow_their_episodes(theirs):
    restate(theirs, lambda info: info.update(notes={str(n): {"take": n, "end_frame_index": 60} for n in range(3)}))
    copy = corrnb.clean(theirs, "out", drop=[0], trim="none", **QUIET).copy.path
    assert [note["take"] for note in json.loads((copy / layout.INFO).read_text())["notes"].values()] == [1, 2]


def test_a_stale_first_row_is_left_out_and_nothing_else(project):
    def stale(number):
        own = columns(number)
        own[layout.STATE][0, :5] += 40 * (number == 1)
        return own

    cleaned = corrnb.clean(write_lerobot("theirs", cameras=[], columns=stale), "out", trim="none", **QUIET)
    assert [list(codes(row)) for row in cleaned.checked.index.values()] == [[], ["stale_first_row"]]
    side = side_file(cleaned.copy.path)
    assert [one["removed"] for one in side["episodes"]] == [[], [{"rows": [0, 1], "why": "stale"}]]
    assert list(side["repairs"]) == ["stale_first_row"]


@pytest.mark.parametrize("lag", [3, 24])
def test_a_start_in_which_only_the_leader_fidgets_is_trimmed(project, lag):
    """The arm moves from row 150. Its first command stays, however long before that it was given."""

    def fidgeting(number):
        state = np.pad(poses(number, 0), ((90, 0), (0, 0)), "edge")
        action = np.pad(state[lag:], ((0, lag), (0, 0)), "edge")
        action[: 150 - lag] += np.sin(np.arange(150 - lag) / 4)[:, None]
        return {layout.STATE: state, layout.ACTION: action}

    copy = corrnb.clean(write_lerobot("theirs", cameras=[], columns=fidgeting), "out", **QUIET).copy.path
    assert 150 - lag - FPS < origins(copy)[0][1] <= 150 - lag


def test_the_tables_give_the_same_on_several_cores(project):
    root = write_lerobot("theirs", episodes=24, cameras=[], columns=brief)
    (root / "data/chunk-000/episode_000020.parquet").unlink()
    done = command("corrnb", "check", "--from", root, "--tables-only", "--workers", "2", cwd=".")
    assert (done.stdout.strip(), done.returncode, done.stderr) == (*check_tables(root, workers=1), "")


def test_the_tables_alone_need_no_video_and_count_what_they_do_not_say(project):
    def with_a_hole(number):
        own = brief(number)
        own[layout.ACTION][9, 0] = np.nan if number < 5 else 0
        return own

    root = write_lerobot("theirs", episodes=7, cameras=[], columns=with_a_hole)
    restate(root, lambda info: info["features"].update({FRONT: {"dtype": "video", "shape": [72, 96, 3]}}))
    said, status = check_tables(root)
    assert status == 1 and said.count("fails, not_finite") == 3 and "video" not in said
    assert "And 2 more with not_finite: episode_000003, episode_000004." in said
    assert not (project.path / "outputs").exists()
    pq.write_table(pa.table({"other": [1]}), root / "data/chunk-000/episode_000006.parquet")
    assert "episode_000006 could not be used" in check_tables(root)[0]
