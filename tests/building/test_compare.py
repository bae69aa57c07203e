"""Training together with demonstrations."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support import snapshot

from corrnb.cli.main import main
from corrnb.dataset.compare import compare
from corrnb.dataset.reader import Dataset


def change_meta(episode, **keys):
    meta = json.loads((episode / "meta.json").read_text()) | keys
    (episode / "meta.json").write_text(json.dumps({key: value for key, value in meta.items() if value is not None}))


def change_arrays(episode, change):
    with np.load(episode / "episode.npz") as stored:
        arrays = dict(stored)
    np.savez(episode / "episode.npz", **arrays | change(arrays))


def both(change):
    return lambda arrays: {key: change(arrays[key]).astype(np.float32) for key in ("state", "actions")}


@pytest.fixture
def demos(built):
    folder = shutil.copytree(
        built.episodes, built.path / "demos", ignore=shutil.ignore_patterns("build.json", "steps.npz")
    )
    for episode in folder.iterdir():
        change_meta(episode, source=None, step_modes=None, corrnb_format=None)
    return folder


PROBLEMS = {
    "list of arrays": lambda e: change_arrays(e, lambda a: {"extra": a["t"]}),
    "dtype of state": lambda e: change_arrays(e, lambda a: {"state": a["state"].astype(float)}),
    "width of actions": lambda e: change_arrays(e, lambda a: {"actions": a["actions"][:, :6]}),
    "fps": lambda e: change_meta(e, fps=30),
    "image_size": lambda e: change_meta(e, image_size=[224, 224]),
    "state_dim": lambda e: change_meta(e, state_dim=8),
    "state_names": lambda e: change_meta(e, state_names=list("abcdefg")),
    "task": lambda e: change_meta(e, task="fold it"),
    "frames for": lambda e: (e / "frames/000005.jpg").unlink(),
    "000005.jpg": lambda e: Image.new("RGB", (9, 9)).save(e / "frames/000005.jpg"),
    "000006.jpg": lambda e: (e / "frames/000006.jpg").write_bytes((e / "frames/000006.jpg").read_bytes()[:-300]),
    "episode.npz cannot be read": lambda e: (e / "episode.npz").write_text("x"),
    "meta.json cannot be read": lambda e: (e / "meta.json").unlink(),
}


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("ours", [True, False])
def test_a_problem_in_the_last_episode_of_either_side_is_listed(built, demos, problem, ours):
    PROBLEMS[problem]((built.episodes if ours else demos) / "pi05_b")
    assert any(
        problem in text and "pi05_b" in text for text in compare(Dataset(built.dataset), Dataset(demos)).problems
    )


@pytest.mark.parametrize(
    "warning, change",
    [
        ("other units", both(lambda a: a * ([np.pi / 180] * 6 + [1]))),
        ("joint 2 barely overlap", both(lambda a: a + [0, 0, 90, 0, 0, 0, 0])),
        ("opposite convention", both(lambda a: a * ([1] * 6 + [-1]) + ([0] * 6 + [1]))),
        ("not the next state", lambda a: {"actions": a["actions"] - a["state"]}),
        ("not the next state", lambda a: {"actions": a["state"]}),
    ],
)
def test_equal_formats_with_other_meanings_are_warned_of(built, demos, warning, change):
    for episode in demos.iterdir():
        change_arrays(episode, change)
    result = compare(Dataset(built.dataset), Dataset(demos))
    assert result.problems == [] and len(result.warnings) == 1 and warning in result.warnings[0]


def test_the_command_only_compares_and_prints_the_settings_that_would_match(built, demos, capsys):
    def check(folder):
        return main(["build", "--dataset", "mine", "--no-report", "--check-with", str(folder)]), capsys.readouterr().out

    status, shown = check(demos)
    assert status == 0 and "0 problems" in shown and "Warning:" not in shown
    for episode in demos.iterdir():
        change_meta(episode, fps=5, task="fold it")
    before = snapshot(demos), snapshot(built.episodes)
    status, shown = check(demos)
    assert status == 1 and "set fps = 5" in shown and "set task = fold it" in shown
    assert (snapshot(demos), snapshot(built.episodes)) == before
    (built.path / "empty").mkdir()
    status, shown = check("empty")
    assert status == 1 and "the reference has no episodes" in shown
