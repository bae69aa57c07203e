"""No episode and no decision is lost without a word, and no file leaves a command stuck."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lerobot_data import ROWS, columns, frames_of, origins, png, relist, write_lerobot
from support import KIT, barcoded, edit, snapshot, write_run

import corrnb
from corrnb.cli.main import main
from corrnb.dataset.review import decide
from corrnb.export import export_dataset
from corrnb.lerobot import layout
from corrnb.running.tables import check_tables

FRONT = "observation.images.front"


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    root = tmp_path_factory.mktemp("sound")
    return {version: write_lerobot(root / version, version, 3, ["front"]) for version in ("v2.1", "v3.0")}


@pytest.fixture
def theirs(project, sound):
    return lambda version="v2.1": shutil.copytree(sound[version], project.path / "theirs")


def clean(source="theirs", out="out", **options):
    return corrnb.clean(source, out, **{"report": False, "progress": False, "trim": "none", **options})


def cut_off(path, bytes=30):
    path.write_bytes(path.read_bytes()[:-bytes])


def tear(root):
    edit(root / layout.EPISODES_V2, '{"episode_index": 1,', '{"episode_ind')


def drop_line(root, number):
    lines = (root / layout.EPISODES_V2).read_text().splitlines(keepends=True)
    (root / layout.EPISODES_V2).write_text("".join(lines[:number] + lines[number + 1 :]))


def drop_row(root):
    path = next(root.glob("meta/episodes/*/*"))
    pq.write_table(pq.read_table(path).take([0, 2]), path)


@pytest.mark.parametrize(
    ("version", "spoil"),
    [
        ("v2.1", tear),
        ("v2.1", lambda root: cut_off(root / layout.EPISODES_V2)),
        ("v2.1", lambda root: drop_line(root, 2)),
        ("v2.1", lambda root: (root / layout.EPISODES_V2).unlink()),
        ("v3.0", lambda root: cut_off(next(root.glob("meta/episodes/*/*")))),
        ("v3.0", drop_row),
    ],
)
def test_an_episode_whose_own_files_are_whole_is_recovered(theirs, version, spoil):
    spoil(theirs(version))
    result = clean()
    assert (result.status, result.checked.status, result.copy.left_out) == (0, 1, {})
    assert "recovered from the tables" in str(result) and "index_wrong" not in str(result)
    assert frames_of(result.copy.path, FRONT) == [1000 * number + row for number in range(3) for row in range(ROWS)]
    assert check_tables("out")[1] == 0


@pytest.mark.parametrize("spoil", [lambda path: cut_off(path, 3000), Path.unlink], ids=["cut off", "absent"])
@pytest.mark.parametrize("kind", ["parquet", "mp4"])
def test_one_that_cannot_be_recovered_is_counted(theirs, kind, spoil):
    tear(root := theirs())
    spoil(next(root.rglob(f"episode_000001.{kind}")))
    result = clean()
    assert result.status == 1 and "Removed: 1 whole episode," in str(result)
    assert list(json.loads((result.copy.path / layout.SIDE_FILE).read_text())["left_out"]) == ["episode_000001"]
    assert clean(drop=[1]).status == 0  # As the message advises.


def test_a_place_in_a_shared_video_is_never_guessed(theirs):
    drop_row(root := theirs("v3.0"))
    table = pq.read_table(path := next(root.glob("data/*/*")))
    pq.write_table(pa.concat_tables([table[: 2 * ROWS - 9], table[2 * ROWS :]]), path)
    result = clean()
    assert result.status == 1 and "place in the videos is unclear" in result.copy.left_out["episode_000001"]


def test_an_outcome_that_only_the_torn_line_had_is_not_made_up(theirs):
    root = theirs()
    for number in range(3):
        relist(root, number, episode_success=True)
    tear(root)
    result = clean()
    assert result.status == 1 and "lacks 'episode_success'" in result.copy.left_out["episode_000001"]


def test_an_episode_that_was_taken_off_the_list_on_purpose_stays_out(theirs):
    drop_line(root := theirs(), 2)
    edit(root / layout.INFO, '"total_episodes": 3', '"total_episodes": 2')
    result = clean()
    assert (result.status, result.copy.episodes) == (0, 2) and "belongs to no listed episode" in str(result)


@pytest.mark.skipif(not KIT.is_dir(), reason="needs the kit")
def test_a_second_sitting_that_was_never_finalized(project):
    result = clean(KIT / "faults/lerobot/second_sitting_never_finalized")
    assert (result.status, result.copy.episodes) == (1, 2)
    assert list(result.copy.left_out) == ["episode_000002", "episode_000003"]


@pytest.mark.parametrize("kind", ["v2.1", "v3.0", "pictures in the table"])
def test_a_rejection_outlives_a_calibration_fix(project, theirs, kind):
    def with_pictures(number):
        poses = {key: values[60:90] for key, values in columns(number).items()}
        return poses | {FRONT: [png(barcoded(1000 * number + row)) for row in range(30)]}

    root = theirs(kind) if kind[0] == "v" else write_lerobot(project.path / "theirs", "v3.0", 3, [], with_pictures)
    decide(corrnb.check(root, report=False, trim="none").dataset, "episode_000001", "reject")
    for path in root.glob("data/*/*"):
        table = pq.read_table(path)
        state = np.array(table[layout.STATE].to_pylist(), "f4") + np.eye(6, dtype="f4")[1] * 1.5
        pq.write_table(table.set_column(table.column_names.index(layout.STATE), layout.STATE, [list(state)]), path)
    moved = root.rename("moved")
    result = clean(moved, dataset="theirs")
    assert {number for number, _ in origins(result.copy.path)} == {0, 2} and not result.checked.notices


def test_an_export_of_other_data_is_not_replaced(built):
    write_lerobot("theirs", cameras=[])
    write_lerobot("day2/theirs", cameras=[], columns=lambda number: columns(number + 5))
    write_run("other_runs", "pi05_a", seconds=5)
    corrnb.build("other", runs_root="other_runs", report=False)
    writers = [
        lambda: clean(),
        lambda: clean("day2/theirs", data_root="day2/outputs"),
        lambda: export_dataset("mine", "out", progress=False),
        lambda: export_dataset("other", "out", progress=False),
    ]
    for first in writers[::2]:
        shutil.rmtree("out", ignore_errors=True)
        first()
        before = snapshot("out")
        for other in set(writers) - {first}:
            with pytest.raises(corrnb.Refusal, match="holds an export of other data"):
                other()
        first()
        assert snapshot("out") == before
    built.build()
    corrnb.build("renamed", runs_root=built.runs, report=False)
    assert export_dataset("renamed", "out", progress=False).episodes == 2


def test_an_export_is_made_again_whatever_became_of_its_clips(built):
    out = export_dataset("mine", "out", progress=False).path
    expected, clips = snapshot(out), out / "meta/corrnb_clips.json"
    ((key, row), *_) = json.loads(clips.read_text()).items()
    rows = [{key: [*row[:at], wrong, *row[at + 1 :]]} for at in range(len(row)) for wrong in (None, [])]
    for content in [None, 3, {key: None}, *rows[::3], {key: ["../settings.ini", *row[1:]]}]:
        clips.write_text(json.dumps(content))
        assert export_dataset("mine", "out", progress=False).encoded and snapshot(out) == expected
    video = min(out.rglob("*.mp4"))
    video.symlink_to(video.rename(built.path / "elsewhere.mp4").resolve())
    assert export_dataset("mine", "out", progress=False).encoded
    assert not video.is_symlink() and snapshot(out) == expected


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"shape": [6]', '"shape": [10000000000]', "features.observation.state.shape is over the limit of 100,000,000"),
        ('"shape": [6]', '"shape": [1e10]', "features.observation.state.shape is over the limit"),
        (
            '"shape": [6]',
            '"shape": [9000000]',
            "observation.state a shape of 9,000,000 values, which is over the limit",
        ),
        ("[72, 96, 3]", "[100000, 100000, 3]", "front.shape is over the limit"),
        ('"total_frames": ', '"total_frames": ' + "9" * 5000, "total_frames has a number over the limit of 20 digits"),
        ('"fps"', f'"splits": {{"train": "0:{"9" * 5000}"}}, "fps"', "splits.train has a number over the limit"),
        ("{episode_index:06d}", "{episode_index:09999999999d}", "data_path pads a number beyond the limit of 99"),
        ("{video_key}", "{video_key:>{episode_index}}", "video_path pads a number beyond"),
    ],
    ids=lambda text: text[:20],
)
@pytest.mark.parametrize("words", ["check --tables-only", "clean", "import"])
def test_info_beyond_a_limit_is_refused_by_its_key(theirs, capsys, words, old, new, said):
    edit(theirs() / layout.INFO, old, new, 1)
    assert main([*words.split(), "--from", "theirs"]) == 2 and said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "key"),
    [("dataset.json", "runs"), ("dataset.json", "settings"), ("index.json", "findings"), ("build.json", "sources")],
)
def test_a_stored_file_of_the_wrong_shape_is_made_again(built, file, key):
    edit(path := min(built.dataset.rglob(file)), f'"{key}": ', f'"{key}": null, "was": ')
    assert main(["export", "--dataset", "mine", "--size", "16x16"]) in (0, 2)
    assert built.build().totals["episodes"] == 2 and f'"{key}": null' not in path.read_text()
