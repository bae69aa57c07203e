"""Turns the rows of `proof.csv` into the tables and the plot of the manual.

Two policies from the same recipe differ far more than the trials of one policy do. So the unit of evidence is the seed,
and not the trial. Two ways are compared seed by seed, because within a seed they share their first policy and starts.
"""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.proof.experiment import ACT, FLOW
from benchmarks.proof.ways import DEMONSTRATING, HEEDED, NOTHING, REWINDING, TAKEOVERS, UNHEEDED, WAYS, Way
from corrnb.pages import BLUE, GREY, ORANGE, new_figure
from corrnb.recording.logs import KEYBOARD, LEADER

_TASKS = {"stack": "Stacking", "box": "The box"}
_HANDS = {LEADER: "leader arm", KEYBOARD: "keys"}
_CASES = list(product(_TASKS, _HANDS))
_NAMES = list(dict.fromkeys(way.name for way in WAYS))


def interval(values: Any) -> tuple[float, float]:
    """The mean, and half the width of Student's 95% interval. One value has no interval."""
    values = np.asarray(values, float)
    if len(values) < 2:
        return float(values.mean()), np.nan
    return float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def rates(rows: pd.DataFrame, way: Way | str, task: str, hands: str, learner: str = FLOW) -> Any:
    """The per cent of trials that succeeded, by seed. The first policy belongs to both kinds of hands."""
    name = way if isinstance(way, str) else way.name
    wanted = {"learner": learner, "task": task, "way": name, "hands": LEADER if name == NOTHING.name else hands}
    own = rows[(rows[list(wanted)] == pd.Series(wanted)).all(axis=1)].set_index("seed")
    return 100 * own["successes"] / own["trials"]


def in_words(values: Any, sign: str = "") -> str:
    """A mean with its interval; nothing if there is no value."""
    if (values := values.dropna()).empty:
        return ""
    mean, half = interval(values)
    return f"{round(mean):{sign}}" + ("" if np.isnan(half) else f" ± {half:.0f}")


def best_takeover(rows: pd.DataFrame, task: str, hands: str) -> Any:
    """The rates of the kind of takeover that did best here."""
    each = [rates(rows, way, task, hands) for way in TAKEOVERS]
    return max(each, key=lambda own: own.mean() if len(own) else -1)


def failure_ratio(ours: Any, theirs: Any) -> str:
    """Our failures as a share of theirs, with the middle 95% of that share when the seeds are drawn again."""
    failures = 100 - pd.concat([ours, theirs], axis=1).dropna().to_numpy()
    if not failures[:, 1].any():
        return ""
    drawn = np.random.default_rng(0).choice(failures, (10_000, len(failures))).sum(axis=1)
    low, high = np.quantile(drawn[:, 0] / drawn[:, 1].clip(1), [0.025, 0.975])
    return f"{failures[:, 0].sum() / failures[:, 1].sum():.2f}" + f" ({low:.2f} to {high:.2f})" * (len(failures) > 1)


def _table(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    filled = [line for line in lines if any(line[1:])]
    return "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *filled]) if filled else ""


def _differences(rows: pd.DataFrame, task: str, hands: str) -> dict[str, str]:
    def of(way: Way) -> Any:
        return rates(rows, way, task, hands)

    rival = best_takeover(rows, task, hands)
    return {
        "Rewinding, less the best takeover": in_words(of(REWINDING) - rival, "+"),
        "Its failures, as a share of the best takeover's": failure_ratio(of(REWINDING), rival),
        "Rewinding, less nothing more": in_words(of(REWINDING) - of(NOTHING), "+"),
        "Rewinding, less more demonstrations": in_words(of(REWINDING) - of(DEMONSTRATING), "+"),
        "Advice followed, less advice ignored": in_words(of(HEEDED) - of(UNHEEDED), "+"),
    }


def as_tables(rows: pd.DataFrame) -> list[str]:
    """The success rates, the main differences and ACT's rates, as Markdown. A table that has no row is left out."""
    cases = [f"{_TASKS[task]}, {_HANDS[hands]}" for task, hands in _CASES]
    ways = ([name, *(in_words(rates(rows, name, *case)) for case in _CASES)] for name in _NAMES)
    differences = [_differences(rows, *case) for case in _CASES]
    compared = ([name, *(own[name] for own in differences)] for name in differences[0])
    with_act = ([name, in_words(rates(rows, name, "box", LEADER, ACT))] for name in _NAMES)
    tables = [
        _table(["Trained on the first demonstrations and", *cases], ways),
        _table(["Seed by seed", *cases], compared),
        _table(["ACT, trained on its first demonstrations and", cases[2]], with_act),
    ]
    return [table for table in tables if table]


def plot(rows: pd.DataFrame) -> Figure:
    """The ways without faults as bars, with their intervals and a dot for each seed."""
    names = [name for name in _NAMES if name in set(rows["way"]) - {HEEDED.name, UNHEEDED.name}]
    figure = new_figure(9, 1.5 + 0.5 * len(names))
    legend: dict[str, Any] = {}
    for axes, task in zip(figure.subplots(1, 2, sharey=True), _TASKS, strict=True):
        for (place, name), hands in product(enumerate(names), _HANDS):
            first = name == NOTHING.name
            if (values := rates(rows, name, task, hands)).empty or (first and hands == KEYBOARD):
                continue
            y, colour = (place, GREY) if first else (place - 0.2, BLUE) if hands == LEADER else (place + 0.2, ORANGE)
            mean, half = interval(values)
            bar = axes.barh(y, mean, 0.36, color=colour)
            legend |= {} if first else {_HANDS[hands]: bar}
            axes.plot(np.clip([mean - half, mean + half], 0, 100), [y, y], color="black", linewidth=0.8)
            axes.plot(values, [y] * len(values), "o", color="white", markeredgecolor="black", markersize=3.5)
            axes.text(114, y, f"{mean:.0f}%", va="center", ha="right", fontsize=9)
        axes.set(title=_TASKS[task], xlim=(0, 115), xticks=range(0, 101, 20), xlabel="successes on unseen starts (%)")
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.4, -0.5)
        axes.spines[["top", "right"]].set_visible(False)
    title = "A small policy in a simulation, trained on a few demonstrations and the same operator time spent on…"
    figure.suptitle(title, x=0.01, ha="left", fontsize=11)
    figure.legend(list(legend.values()), list(legend), loc="outside lower right", ncols=2, frameon=False)
    return figure
