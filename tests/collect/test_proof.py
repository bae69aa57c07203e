"""The proof at a size far too small to learn from, and its parts."""

from itertools import groupby

import numpy as np
import pandas as pd
from PIL import Image
from support import ROOT, command

from benchmarks.proof.animation import animate
from benchmarks.proof.learning import look, read_export, train
from benchmarks.proof.results import as_table, interval
from benchmarks.proof.ways import KEYS, WAYS
from corrnb.simulation.world import World
from nbs.example import example_lerobot


def test_the_centre_of_the_first_hue_is_on_the_red_block():
    picture = World(0).picture("top", (192, 144))
    x, y, _ = look(picture).reshape(3, -1)[:, 0]
    red, green, _ = picture[round((y + 1) * 71.5), round((x + 1) * 95.5)].tolist()
    assert red > 2 * green


def test_a_little_training_predicts_chunks_far_better_than_standing_still():
    steps = read_export(example_lerobot())
    policy = train(steps, seed=0, updates=200)
    error = (policy.chunks(steps.seen, steps.state) - steps.chunks)[..., :6].abs().mean()
    still = (steps.state[:, None] - steps.chunks)[..., :6].abs().mean()
    assert error < still / 2


def test_intervals_are_student_s_and_differences_are_seed_by_seed():
    assert np.allclose(interval([40, 50, 60, 50, 50]), (50, 8.78), atol=0.01) and np.isnan(interval([40])[1])
    rows = pd.DataFrame(
        {"way": way.name, "hands": KEYS, "seed": seed, "trials": 100, "successes": count}
        for way, counts in [(WAYS[1], [30, 42, 36]), (WAYS[3], [70, 85, 76])]
        for seed, count in enumerate(counts)
    )
    assert "| +41 ± 4 |" in as_table(rows)


def test_the_animation_shows_a_rewind_and_a_correction(tmp_path):
    modes = [mode for mode, _ in groupby(animate(tmp_path / "rewind.gif", size=(96, 72)))]
    assert modes == ["model", "rewind", "wait", "correct", "model"]
    assert Image.open(tmp_path / "rewind.gif").n_frames > 50


def test_a_tiny_proof(tmp_path):
    sizes = {"seeds": 1, "trials": 2, "demonstrations": 1, "runs": 1, "updates": 50, "out": tmp_path}
    sizes["ways"] = "the raw runs; a paced build"
    words = [word for name, value in sizes.items() for word in ("-p", name, value)]
    done = command("papermill", ROOT / "nbs/proof.ipynb", *words, cwd=tmp_path)
    assert done.returncode == 0 and "| A paced build, less the raw runs (keyboard) |" in done.stdout, done.stderr
    rows = pd.read_csv(tmp_path / "proof.csv")
    raw_keys, raw_smooth, paced_keys, paced_smooth = rows["steps"]
    assert raw_keys > raw_smooth > max(paced_keys, paced_smooth) and (rows["rewinds"][2:] > 0).all()
    assert (tmp_path / "proof.png").exists() and (tmp_path / "rewind.gif").exists()
