"""Runs an experiment for each seed, and turns the counts into a table and a plot.

Two policies from the same recipe differ far more than 100 trials of one policy do. So the unit of evidence is the seed,
and not the trial. Two ways are compared seed by seed, because within a seed they share their runs and their trials.
"""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.proof.ways import KEYS, SMOOTH, WAYS, Allowance, Experiment, Preparation
from corrnb.errors import Refusal
from corrnb.pages import BLUE, GREY, ORANGE, new_figure
from corrnb.workers.local import cores

_RAW, _BUILD, _PACED = (WAYS[at].name for at in (1, 3, 4))
COMPARISONS = {
    "An unpaced build, less the raw runs (keyboard)": ((_BUILD, KEYS), (_RAW, KEYS)),
    "An unpaced build, less the raw runs (smooth)": ((_BUILD, SMOOTH), (_RAW, SMOOTH)),
    "A paced build, less the raw runs (keyboard)": ((_PACED, KEYS), (_RAW, KEYS)),
    "A paced build, less an unpaced one (keyboard)": ((_PACED, KEYS), (_BUILD, KEYS)),
    "A paced build (keyboard), less an unpaced one (smooth)": ((_PACED, KEYS), (_BUILD, SMOOTH)),
}


def measure_seed(folder: Path, allowance: Allowance, ways: Sequence[Preparation], seed: int) -> list[dict[str, Any]]:
    """A row for each way and each kind of hands."""
    one = Experiment(folder, seed, allowance)
    return [one.result(way, hands) for way in ways for hands in way.hands]


def measure(
    folder: Path, seeds: int, allowance: Allowance, ways: Sequence[Preparation] = WAYS, workers: int = 0
) -> pd.DataFrame:
    """The rows of every seed. Each worker takes a seed at a time, and 0 means a worker for each core."""
    for name, value in ({"seeds": seeds} | vars(allowance)).items():
        if not isinstance(value, int) or value < 1:
            raise Refusal(f"{name} cannot be {value!r}. Give a whole number, 1 or more.")
    rows = []
    one = partial(measure_seed, folder, allowance, ways)
    processes = min(workers or cores(), seeds)
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        for seed, measured in enumerate((pool.map if processes > 1 else map)(one, range(seeds)), 1):
            rows += measured
            print(f"Seed {seed} of {seeds} is done.", flush=True)
    return pd.DataFrame(rows)


def interval(values: Any) -> tuple[float, float]:
    """The mean, and half the width of Student's 95% interval. One value has no interval."""
    values = np.asarray(values, float)
    if len(values) < 2:
        return float(values.mean()), np.nan
    return float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def _rates(rows: pd.DataFrame) -> dict[tuple[Any, ...], Any]:
    """For each way and kind of hands, the per cent of trials that succeeded, by seed."""
    groups = rows.set_index("seed").groupby(["way", "hands"], sort=False)
    return {key: 100 * group["successes"] / group["trials"] for key, group in groups}


def _in_words(values: Any, sign: str = "") -> str:
    mean, half = interval(values)
    return f"{mean:{sign}.0f}" + ("" if np.isnan(half) else f" ± {half:.0f}")


def as_table(rows: pd.DataFrame) -> str:
    """The success rates and the main differences, as Markdown."""
    rates = _rates(rows)
    lines = ["| Trained on the demonstrations and | Keyboard | Smooth |", "| --- | --- | --- |"]
    for way in rows["way"].unique():
        cells = [_in_words(rates[way, hands]) if (way, hands) in rates else "" for hands in (KEYS, SMOOTH)]
        lines.append(f"| {way} | {' | '.join(cells)} |")
    lines += ["", "| Difference | Points |", "| --- | --- |"]
    for name, (first, second) in COMPARISONS.items():
        if first in rates and second in rates:
            lines.append(f"| {name} | {_in_words(rates[first] - rates[second], '+')} |")
    return "\n".join(lines)


def plot(rows: pd.DataFrame) -> Figure:
    """The main ways as bars, with their intervals and a dot for each seed."""
    rates = _rates(rows)
    ways = [way.name for way in (*WAYS[:5], WAYS[-1]) if way.name in set(rows["way"])]
    figure = new_figure(8, 1.2 + 0.5 * len(ways))
    axes = figure.subplots()
    for place, way in enumerate(ways):
        kinds = [hands for hands in (KEYS, SMOOTH) if (way, hands) in rates]
        for at, hands in enumerate(kinds):
            y = place + 0.4 * (at - (len(kinds) - 1) / 2)
            values = rates[way, hands]
            mean, half = interval(values)
            colour = GREY if len(kinds) == 1 else ORANGE if hands == KEYS else BLUE
            label = f"{hands} operator" if way == _BUILD else None
            axes.barh(y, mean, 0.36, color=colour, label=label)
            axes.plot(np.clip([mean - half, mean + half], 0, 100), [y, y], color="black", linewidth=0.8)
            axes.plot(values, [y] * len(values), "o", color="white", markeredgecolor="black", markersize=3.5)
            axes.text(109, y, f"{mean:.0f}%", va="center", ha="right", fontsize=9)
    axes.set_yticks(range(len(ways)), ways)
    axes.set(xlim=(0, 110), xticks=range(0, 101, 20), xlabel="successes on unseen starts (%), in simulation")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle("A small policy, trained on a few demonstrations and…", x=0.01, ha="left", fontsize=11)
    if _BUILD in ways:
        figure.legend(loc="outside lower right", ncols=2, frameon=False)
    return figure
