"""What commit b33cc2b stored still opens, builds and exports. README.md says what its folder holds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import snapshot

import corrnb
from corrnb.cli.main import main
from corrnb.export import export_dataset, import_lerobot

STORED = Path(__file__).parent / "b33cc2b"
USED = ["pi05_accepted", "pi05_cut"]


@pytest.fixture(autouse=True)
def folder(project):
    shutil.copytree(STORED, project.path, dirs_exist_ok=True)


def test_the_dataset_and_its_decisions_open(capsys):
    episodes = corrnb.open_dataset("stored").episodes()
    assert {episode.stem: len(episode.arrays()["state"]) for episode in episodes} == {USED[0]: 40, USED[1]: 44}
    assert main(["review", "--dataset", "stored"]) == 0
    listed = capsys.readouterr().out
    for decision in ("pi05_accepted: accept despite joint_jump", "pi05_rejected: reject", "pi05_cut: cut 0.3 to 0.8 s"):
        assert decision in listed


@pytest.mark.parametrize("force", [False, True])
def test_a_build_honours_the_decisions_and_gives_the_same_episodes(force):
    result = corrnb.build("stored", force=force, report=not force, progress=False)
    assert {run: row["reason"] for run, row in result.index.items()} == {
        "pi05_accepted": "ok",
        "pi05_cut": "ok",
        "pi05_rejected": "rejected",
    }
    assert force or result.report.is_file()
    assert [path.name for path in (result.path / "withdrawn").iterdir()] == ["pi05_rejected"]
    for run in USED:
        now = corrnb.open_dataset("stored").episode(run)
        then = corrnb.open_dataset(STORED / "outputs/datasets/stored").episode(run)
        assert now.meta == then.meta
        assert all(np.array_equal(now.arrays()[name], values) for name, values in then.arrays().items())
        assert np.array_equal(now.extras()["source_frame"], then.extras()["source_frame"])


def test_a_decision_still_follows_its_run_after_a_build():
    corrnb.build("stored", report=False, progress=False)
    assert main(["review", "--dataset", "stored", "--undo", "2"]) == 0
    assert corrnb.build("stored", report=False, progress=False).index["pi05_rejected"]["steps"] == 40


@pytest.mark.parametrize("format", ["lerobot-v2.1", "lerobot-v3"])
def test_the_dataset_exports_over_its_earlier_export(format):
    path = export_dataset("stored", "lerobot", format=format, progress=False).path
    assert pq.read_table(path / "data").equals(pq.read_table(STORED / "lerobot/data"))
    now, then = (json.loads((root / "meta/corrnb.json").read_text()) for root in (path, STORED / "lerobot"))
    assert now["episodes"] == then["episodes"] and now["simulated"]


def test_the_import_builds_and_exports():
    result = corrnb.build("imported", runs_root="outputs/runs/imported", report=False, progress=False, checks="warn")
    assert [row["steps"] for row in result.index.values()] == [39, 43]
    assert export_dataset("imported", progress=False).simulated == 2


@pytest.mark.parametrize("options", [{}, {"units": "2", "gripper_column": "none"}])
def test_the_import_is_replaced_by_its_own_source_after_a_move(options):
    shutil.move("lerobot", "elsewhere")
    assert len(import_lerobot("elsewhere", dataset="imported", progress=False, **options).runs) == 2


def test_the_import_is_not_replaced_by_another_source():
    corrnb.build("stored", trim_mid_idle=False, fps=5, checks="warn", report=False, progress=False)
    export_dataset("stored", "lerobot", progress=False)
    with pytest.raises(corrnb.Refusal, match="another dataset"):
        import_lerobot("lerobot", dataset="imported", progress=False)
    assert snapshot("outputs/runs/imported") == snapshot(STORED / "outputs/runs/imported")
