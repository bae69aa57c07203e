"""`kill -9` at random moments, and at every rename. Set CORRNB_KILLS=200 for the long run."""

import itertools
import os
import random
import shutil
import time
import warnings

import numpy as np
import psutil
import pytest
from building.stopping import STATUS, stopped
from building.survival import BUILD, all_whole, contents, gone, start, wait_for
from lerobot_data import columns, write_lerobot
from support import REWIND, set_result, snapshot, write_run

import corrnb
from corrnb.cli.main import main

KILLS = int(os.environ.get("CORRNB_KILLS", 12))
SCENARIOS = ("build", "forced rebuild", "withdrawal")


def prepare(project, scenario):
    """Set the scene, and return the command and a function that puts the dataset back as it was."""
    write_run(project.runs, "pi05_c", seconds=12, **REWIND)
    if scenario != "build":
        project.build()
    if scenario == "withdrawal":
        set_result(project.a, outcome="failure")
        set_result(project.b, outcome="failure")
        set_result(project.runs / "pi05_c", task="another")
    saved = shutil.copytree(project.dataset, project.path / "saved")

    def restore():
        shutil.rmtree(project.dataset)
        if scenario != "build":
            shutil.copytree(saved, project.dataset)

    restore()
    return BUILD + ["--force"] * (scenario == "forced rebuild"), restore


def kill_at_random(project, words, begun, restore):
    """Yield after each kill, at a moment between the first change and the end. One that comes late does not count."""
    process = start(project, *words)
    wait_for(begun)
    began = time.monotonic()
    assert process.wait() == 0
    span, rng, landed = time.monotonic() - began, random.Random(0), 0
    yield "undisturbed"
    while landed < KILLS // 4:
        restore()
        process = start(project, *words)
        wait_for(lambda process=process: begun() or process.poll() is not None)
        time.sleep(rng.uniform(0, span))
        workers = psutil.Process(process.pid).children() if process.returncode is None else []
        process.kill()
        if process.wait() != -9:
            span *= 0.9
            continue
        wait_for(lambda workers=workers: gone(workers))
        landed += 1
        yield "killed"


def check_after_kill(project, scenario, expected):
    assert all_whole(project.dataset)
    if (project.dataset / ".building").exists():
        with pytest.warns(UserWarning, match="interrupted"):
            corrnb.open_dataset("mine")
    assert scenario == "build" or len(corrnb.dataset.reader.Dataset(project.dataset).index) == 3
    assert main(BUILD) == 0 and contents(project.dataset) == expected
    with warnings.catch_warnings(action="error"):
        corrnb.open_dataset("mine")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_killed_build_is_finished_by_the_next(built, scenario):
    words, restore = prepare(built, scenario)
    kills = kill_at_random(built, words, (built.dataset / ".building").exists, restore)
    next(kills)
    expected, episodes = contents(built.dataset), snapshot(built.episodes)
    for _ in kills:
        assert scenario != "forced rebuild" or snapshot(built.episodes) == episodes
        check_after_kill(built, scenario, expected)


@pytest.mark.parametrize(
    ("words", "otherwise"),
    [("export --dataset mine", "--horizon 3"), ("clean --from theirs --no-report", "--trim none")],
    ids=["export", "clean"],
)
def test_a_killed_export_is_whole_or_absent_and_finished_by_the_next(built, words, otherwise):
    if "theirs" in words:
        write_lerobot(built.path / "theirs", cameras=["front"])
    out, words = built.path / "out", [*words.split(), "--out", "out"]
    assert main([*words, *otherwise.split()]) == 0
    earlier, turns = shutil.copytree(out, built.path / "earlier"), itertools.cycle([True, False])

    def restore():
        shutil.rmtree(out)
        if next(turns):
            shutil.copytree(earlier, out)

    kills = kill_at_random(built, words, lambda: any(built.path.glob(".out*")), restore)
    next(kills)
    expected = snapshot(out)
    for _ in kills:
        assert not out.exists() or snapshot(out) in (expected, snapshot(earlier))
        assert main(words) == 0 and snapshot(out) == expected and not list(built.path.glob(".*"))


def test_a_kill_before_any_rename_loses_nothing(built):
    words, restore = prepare(built, "withdrawal")
    assert main(words) == 0
    expected = contents(built.dataset)
    for renames in range(99):
        restore()
        if stopped(words, renames)[0] == 0:
            break
        check_after_kill(built, "withdrawal", expected)
    assert renames == 7  # Three withdrawals, an episode in, and the dataset's three files.


def left_behind(folder):
    """All but what changed since the previous build, and the hidden half of a write."""
    return {
        name: digest for name, digest in snapshot(folder).items() if not name.endswith(("dataset.json", ".partial"))
    }


@pytest.mark.parametrize(
    ("words", "most"),
    [
        ("check --from theirs --no-report --data-root new", 4),
        ("clean --from theirs --no-report --data-root new", 4),
        ("import --from theirs --data-root new", 3),
        ("build --no-report --data-root new --runs-root outputs/runs/pi05_policy --set image_side=32", 3),
        ("export --dataset mine --size 16x16 --out new/export", 3),
        ("vqa make --dataset mine --per-answer 1 --out new/vqa", 3),
        ("init new", 3),
        ("demo --runs 1 --out new/demo", 2),
    ],
)
def test_a_first_run_that_is_stopped_is_finished_by_the_next(built, words, most):
    write_lerobot("theirs", cameras=["front"], columns=lambda n: {k: x[60:110] for k, x in columns(n).items()})
    words = words.split()
    status, renames = stopped(words, in_workers=True)
    expected = left_behind("new")
    moments = np.linspace(0, renames - 1, most).astype(int).tolist()
    assert status == 0 and renames and expected
    every = itertools.product(range(renames), STATUS) if KILLS > 20 else zip(moments, itertools.cycle(STATUS))
    for moment, way in every:
        shutil.rmtree("new")
        assert stopped(words, moment, way, in_workers=True)[0] == STATUS[way]
        assert main(words) == 0 and left_behind("new") == expected, (moment, way)


def test_an_interrupted_first_check_does_not_take_in_recorded_runs(built):
    dataset = corrnb.check(write_lerobot("theirs", cameras=[]), report=False).path
    for name in ("dataset.json", "index.json"):
        (dataset / name).unlink()
    with pytest.raises(corrnb.Refusal, match="was built from a LeRobot dataset"):
        corrnb.build("theirs", report=False)
