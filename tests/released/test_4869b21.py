"""What commit 4869b21 stored still opens, builds and exports. README.md says what its folder holds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import barcode, snapshot

import corrnb
from corrnb.cli.main import main
from corrnb.export import export_dataset
from corrnb.video.pictures import small_picture

STORED = Path(__file__).parent / "4869b21"
STEPS = {"pi05_accepted": 35, "pi05_cut": 29, "pi05_plain": 35}
SOURCE = {"settings": "source.ini", "progress": False}


@pytest.fixture(autouse=True)
def folder(project):
    shutil.copytree(STORED, project.path, dirs_exist_ok=True)
    for path in project.path.glob("outputs/datasets/theirs/**/*.json"):
        path.write_text(path.read_text(encoding="utf-8").replace("/FOLDER", str(project.path)), encoding="utf-8")


def outcomes(result):
    """The steps of each run that is used, and the reason of any other."""
    return {run: row["steps"] if row["used"] else row["reason"] for run, row in result.index.items()}


def same_export(path, name):
    now, then = (json.loads((root / "meta/corrnb.json").read_text("utf-8")) for root in (path, STORED / name))
    same_rows = pq.read_table(path / "data").equals(pq.read_table(STORED / name / "data"))
    return same_rows and now["episodes"] == then["episodes"] and now["simulated"]


def test_the_datasets_and_their_decisions_open(capsys):
    episodes = corrnb.open_dataset("wide").episodes()
    assert {one.stem: one.arrays()["state"].shape for one in episodes} == {run: (n, 4) for run, n in STEPS.items()}
    assert {(one.meta["corrnb_format"], one.meta["task"]) for one in episodes} == {(2, "円盤を動かす")}
    rows = corrnb.open_dataset("theirs").episodes()
    for cut in (episodes[1], rows[2]):
        assert [barcode(small_picture(cut.picture(step, "wrist"), 64)) for step in (2, 3)] == [2, 9]
    assert main(["review", "--dataset", "wide"]) == main(["review", "--dataset", "theirs"]) == 0
    listed = capsys.readouterr().out
    for decision in (": accept despite joint_jump", ": reject", ": cut 0.3 to 0.8 s"):
        assert listed.count(decision) == 2


@pytest.mark.parametrize("force", [False, True])
def test_a_build_of_format_2_honours_the_decisions_and_gives_the_same_episodes(force):
    result = corrnb.build("wide", force=force, progress=False)
    assert outcomes(result) == STEPS | {"pi05_rejected": "rejected"}
    earlier = corrnb.open_dataset(STORED / "outputs/datasets/wide").episodes()
    for now, then in zip(result.dataset.episodes(), earlier, strict=True):
        assert now.meta == then.meta and now.picture(5, "wrist") == then.picture(5, "wrist")
        assert all(np.array_equal(now.arrays()[name], values) for name, values in then.arrays().items())
    assert same_export(export_dataset("wide", "lerobot", progress=False).path, "lerobot")


def test_format_2_exports_over_its_earlier_export_without_a_build():
    assert same_export(export_dataset("wide", "lerobot", progress=False).path, "lerobot")


@pytest.mark.parametrize(("source", "force"), [("theirs", False), ("theirs", True), ("moved/theirs", False)])
def test_a_checked_source_keeps_its_decisions_and_is_cleaned_over_its_earlier_copy(source, force):
    Path("moved").mkdir()
    Path("theirs").rename(source)
    checked = corrnb.check(source, force=force, **SOURCE)
    assert [outcomes(checked)[f"episode_{number:06}"] for number in range(4)] == [35, 29, "rejected", 29]
    assert same_export(corrnb.clean(source, "cleaned", **SOURCE).copy.path, "cleaned")
    assert snapshot(source) == snapshot(STORED / "theirs")


def test_a_decision_on_a_source_can_be_taken_back():
    assert main(["review", "--dataset", "theirs", "--undo", "2"]) == 0
    assert outcomes(corrnb.check("theirs", **SOURCE))["episode_000002"] == 35


def test_the_clean_copy_is_a_source_in_its_turn():
    checked = corrnb.check("cleaned", checks="warn", **SOURCE)
    assert sorted(outcomes(checked).values()) == [29, 29, 35]
