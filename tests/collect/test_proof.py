"""A tiny proof, its parts, and the figures that the manual takes from the real one."""

from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from support import ROOT, codes, command

import corrnb
from benchmarks.proof.animation import animate
from benchmarks.proof.experiment import FLOW, Allowance, Experiment
from benchmarks.proof.operators import KNOCK, TaskArm, one_run
from benchmarks.proof.results import as_tables, best_takeover, failure_ratio, in_words, interval, rates
from benchmarks.proof.ways import ALONE, DEMONSTRATING, NOTHING, REWINDING, WHOLE, ways_named
from corrnb.errors import Refusal
from corrnb.recording.logs import LEADER
from corrnb.simulation.task import FlawedPolicy


@pytest.fixture(autouse=True)
def _tiny_numbers_come_back():
    """An experiment rounds them to 0 for speed, which would hold for the tests that follow."""
    yield
    torch.set_flush_denormal(False)


def test_the_learner_learns_the_box_task_from_its_pictures(tmp_path):
    experiment = Experiment(tmp_path, "box", 100, Allowance(updates=900, trials=12))
    assert experiment.result(NOTHING, LEADER)["successes"] >= 7


def test_a_tiny_proof_that_goes_on_from_what_it_has(tmp_path):
    sizes = {"seeds": 1, "trials": 1, "demonstrations": 1, "runs": 1, "updates": 9, "workers": 1, "out": tmp_path}
    first = Experiment(tmp_path, "box", 0, Allowance(demonstrations=1, runs=1, updates=9, trials=1))
    first.result(NOTHING, LEADER)
    written = (first.folder / "policy.pickle").stat().st_mtime_ns
    sizes["ways"] = f"{NOTHING.name}; faulty runs, advice followed"
    words = [word for name, value in sizes.items() for word in ("-p", name, value)]
    done = command("papermill", ROOT / "nbs/proof.ipynb", *words, cwd=tmp_path)
    assert done.returncode == 0 and "| faulty runs, advice followed |" in done.stdout, done.stderr
    rows = pd.read_csv(tmp_path / "proof.csv")
    assert rows["task"].tolist() == ["box", "stack", "stack"] and rows["runs"].tolist() == [0, 0, 2]
    assert (first.folder / "policy.pickle").stat().st_mtime_ns == written
    assert (tmp_path / "proof.png").exists() and (tmp_path / "rewind.gif").exists()


def slowly(policy, observation):
    """So that a rewind does not go back to the run's start, where it would leave no seam."""
    return np.repeat(policy(observation), 2, axis=0)


def test_a_takeover_keeps_the_miss_that_a_rewind_takes_out(project):
    def built(name, rewinds, fault="", **settings):
        arm = TaskArm("box", 0, fault)
        run = one_run(arm, partial(slowly, FlawedPolicy(arm.world)), LEADER, rewinds, out=name)
        return corrnb.build(name, runs_root=name, report=False, **settings).index[run.name]

    rewound = built("rewound", True)
    assert "seam_scene" in codes(built("careless", True, KNOCK)) and codes(rewound) == {}
    whole, alone = built("whole", False)["steps"], built("alone", False, **ALONE.build)["steps"]
    assert whole > rewound["steps"] and 0 < alone < whole


def test_the_names_of_a_released_proof_still_choose_ways(capsys):
    assert ways_named("the raw runs; a build split at seams") == [WHOLE, REWINDING]
    assert "'the raw runs' is no longer measured" in capsys.readouterr().out
    with pytest.raises(Refusal, match="rewinding and a build"):
        ways_named("rewinding and build")


def test_intervals_are_student_s_and_differences_are_seed_by_seed():
    assert np.allclose(interval([40, 50, 60, 50, 50]), (50, 8.78), atol=0.01) and np.isnan(interval([40])[1])
    about = {"learner": FLOW, "task": "stack", "hands": LEADER, "trials": 100}
    rows = pd.DataFrame(
        about | {"way": way.name, "seed": seed, "successes": count}
        for way, counts in [(ALONE, [50, 10, 10]), (WHOLE, [30, 42, 36]), (REWINDING, [70, 85, 76])]
        for seed, count in enumerate(counts)
    )
    assert "| +41 ± 4 |" in as_tables(rows)[1] and "| 0.36 (0.26 to 0.43) |" in as_tables(rows)[1]


def test_the_manual_and_the_readme_give_the_figures_of_the_committed_rows():
    rows = pd.read_csv(ROOT / "docs/proof.csv")
    page, readme = ((ROOT / name).read_text(encoding="utf-8") for name in ("docs/proof.md", "README.md"))
    assert [table in page for table in as_tables(rows)] == [True] * 3
    first, rewinding, more = (rates(rows, way, "stack", LEADER) for way in (NOTHING, REWINDING, DEMONSTRATING))
    rival = best_takeover(rows, "stack", LEADER)
    said = [f"{in_words(each)}%" for each in (first, rewinding, rival, more)]
    said += [f"{len(rewinding)} seeds", failure_ratio(rewinding, rival)]
    assert [words for words in said if words not in " ".join(readme.split())] == [] and len(rewinding) >= 10


def test_the_animation_shows_a_rewind_and_a_correction(tmp_path):
    modes = [mode for mode, _ in groupby(animate(tmp_path / "rewind.gif", size=(96, 72)))]
    assert modes == ["model", "rewind", "wait", "correct", "model"]
    assert Image.open(tmp_path / "rewind.gif").n_frames > 50
