"""Runs an experiment for each task and seed, on every core."""

import json
import subprocess
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from operator import call
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.proof.experiment import Allowance, Experiment
from benchmarks.proof.ways import WAYS, Way
from benchmarks.proof.worlds import TASKS
from corrnb.errors import Refusal
from corrnb.workers.local import cores

_ROOT = Path(__file__).parents[2]
_LEROBOT = _ROOT / ".venv-lerobot-v3/bin/python"
_FIRST_ACT_SEED = 100
Rows = list[dict[str, Any]]


def _with_flow(folder: Path, allowance: Allowance, ways: Sequence[Way], task: str, seed: int) -> Rows:
    one = Experiment(folder, task, seed, allowance)
    return [one.result(way, hands) for way in ways for hands in way.hands]


def _with_act(folder: Path, seed: int) -> Rows:
    words = [str(_LEROBOT), "-m", "benchmarks.proof.act", str(folder.absolute()), str(seed)]
    printed = subprocess.run(words, cwd=_ROOT, stdout=subprocess.PIPE, check=True).stdout
    return list(json.loads(printed.splitlines()[-1]))


def measure(
    folder: Path, seeds: int, allowance: Allowance, ways: Sequence[Way] = WAYS, workers: int = 0, act_seeds: int = 0
) -> pd.DataFrame:
    """A row for each policy. A `workers` of 0 means one for each core.

    The ways of the headline get every seed on the stacking task. All else gets the first half of the seeds.
    """
    for name, value in ({"seeds": seeds} | vars(allowance)).items():
        if not isinstance(value, int) or value < 1:
            raise Refusal(f"{name} cannot be {value!r}. Give a whole number, 1 or more.")
    if act_seeds and not _LEROBOT.exists():
        raise Refusal(f"ACT needs LeRobot's environment, and {_LEROBOT} is missing. Run: make proof-act")
    jobs = [partial(_with_act, folder, _FIRST_ACT_SEED + seed) for seed in range(act_seeds)]
    for seed in range(seeds):
        for task in TASKS:
            due = [way for way in ways if task in way.tasks]
            if seed >= seeds / 2:
                due = [way for way in due if task == "stack" and way.runs != "faulty"]
            jobs += [partial(_with_flow, folder, allowance, due, task, seed)] if due else []
    rows: Rows = []
    processes = min(workers or cores(), len(jobs))
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        for done, measured in enumerate((pool.map if processes > 1 else map)(call, jobs), 1):
            rows += measured
            print(f"Experiment {done} of {len(jobs)} is done.", flush=True)
    return pd.DataFrame(rows)
