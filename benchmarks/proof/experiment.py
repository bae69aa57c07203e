"""Demonstrate, train, spend the operator's time in one way, train again, and count successes.

Everything here goes through what a user has: `collect`, `corrnb.build` and `export_dataset`.
"""

import json
import pickle
import shutil
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

import torch

import corrnb
from benchmarks.proof.learning import read_export, train
from benchmarks.proof.operators import FAULTS, PLAY, SIZE, TaskArm, one_run, operator_seconds
from benchmarks.proof.ways import NOTHING, Way
from benchmarks.proof.worlds import TASKS
from corrnb.dataset.identity import digest_of
from corrnb.dataset.review import decide
from corrnb.export import export_dataset
from corrnb.files import write_json, write_whole
from corrnb.recording.logs import LEADER
from corrnb.report.advice import advised

ROUNDS = {"box": 1, "stack": 2}
FLOW, ACT = "flow", "ACT"  # The learners.
TRIAL_SECONDS = 20
_NOT_WITH_SOUND_RUNS = {"camera_latency", "command_offset", "joint_blocked"}  # Their sentences advise rejecting.


@dataclass(frozen=True)
class Allowance:
    """What is the same for every way."""

    demonstrations: int = 12  # To begin with.
    minutes: int = 4  # Of the operator's time, in each round.
    runs: int = 40  # The most in a round.
    updates: int = 1500
    trials: int = 50


def successes(policy: Any, task: str, seed: int, trials: int) -> int:
    """In how many trials the policy does the task.

    The starts come from a stream that no run was collected from, and within a seed every policy gets the same ones.
    """
    worlds = [TASKS[task](seed, trial, 1) for trial in range(trials)]
    seen = {world: world.picture("top", SIZE) for world in worlds}
    for _ in range(10 * TRIAL_SECONDS // PLAY):
        chunks = policy.act([seen[world] for world in worlds], [world.reading for world in worlds])
        for world, chunk in zip(worlds, chunks, strict=True):
            for step, target in enumerate(chunk[:PLAY], 1):
                if step == PLAY:  # The camera is a step late, as it is while collecting.
                    seen[world] = world.picture("top", SIZE)
                if not world.done:
                    world.send(target)
                    world.advance(0.1)
        worlds = [world for world in worlds if not world.done]
        if not worlds:
            break
    return trials - len(worlds)


def _follow_advice(built: Any) -> None:
    for row in built.index.values():
        if row["used"] and _NOT_WITH_SOUND_RUNS & {one["code"] for one in row["findings"] if one["severity"] == "warn"}:
            decide(built.dataset, row["run"], "reject")
        for flag, run, *rest in advised(row):
            decide(built.dataset, run, flag[2:], "", *map(float, rest[:2] if flag == "--cut" else []))


class Experiment:
    """One seed of one task. Its runs and results stay in its folder, so an interrupted proof goes on."""

    learner = FLOW

    def __init__(self, folder: Path, task: str, seed: int, allowance: Allowance) -> None:
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self.folder = folder.absolute() / "-".join(map(str, [self.learner, task, *astuple(allowance), "seed", seed]))
        self.folder.mkdir(parents=True, exist_ok=True)
        self.task = task
        self.seed = seed
        self.allowance = allowance
        self.settings = self.folder / "settings.ini"  # In place of the project's own.
        self.settings.write_text(
            f"[corrnb]\ndata_root = .\npictures = video\nimage_side = {SIZE[0]}\nworkers = 1\nreport = false\n"
        )
        self._builds: dict[str, Any] = {}

    def runs(self, way: Way, hands: str, round: int) -> list[Path]:
        """A round's runs, which are collected when they are first asked for. Round 0 has the first demonstrations.

        Every way meets the same starts. Ways that have the same policy so far share their runs.
        """
        corrects = round > 0 and way.runs != "demonstrations"
        name = f"{way.runs}-{hands}-{round}" + (f"-{digest_of(asdict(way))}" if corrects and round > 1 else "")
        root = self.folder / "runs" / (name if round else "first")
        if not root.exists():
            shutil.rmtree(partial := root.with_suffix(".partial"), ignore_errors=True)
            policy = self.policy(way, hands, round - 1) if corrects else None
            left = 60.0 * self.allowance.minutes
            for number in range(self.allowance.runs if round else self.allowance.demonstrations):
                fault = FAULTS[number // 2 % 4] if corrects and way.runs == "faulty" and number % 2 else ""
                arm = TaskArm(self.task, 1000 * (3 * self.seed + round + 1) + number, fault)
                options = {"out": partial, "settings": self.settings}
                run = one_run(arm, policy, hands if round else LEADER, way.runs != "takeovers", **options)
                left -= (cost := operator_seconds(run))
                if round and left <= 0:
                    if number and -left > cost / 2:  # A round ends at the nearest whole run.
                        shutil.rmtree(run)
                    break
            partial.rename(root)
        return sorted(root.iterdir())

    def build(self, way: Way, hands: str, round: int) -> Any:
        """The build of a round's runs."""
        way = way if round else NOTHING
        root = self.runs(way, hands, round)[0].parent
        name = f"{root.name}-{digest_of([way.build, way.advised])}"
        if name not in self._builds:
            options = {"runs_root": root, "settings": self.settings, "progress": False, **way.build}
            self._builds[name] = corrnb.build(name, **options)
            if way.advised:
                _follow_advice(self._builds[name])
                self._builds[name] = corrnb.build(name, **options)
        return self._builds[name]

    def export(self, way: Way, hands: str, round: int, out: Path, **options: Any) -> None:
        """Write all that there is to train on after this round."""
        builds = [self.build(way, hands, each) for each in range(round + 1)]
        first, *later = (built.path for built in builds if built.totals["episodes"])
        shutil.rmtree(out, ignore_errors=True)
        options |= {"demos": [first] if later else [], "settings": self.settings, "progress": False, **way.export}
        export_dataset(later or first, out, **options)

    def policy(self, way: Way, hands: str, round: int) -> Any:
        """The policy after this round. The later ones keep the first one's encoder, and get a new head."""
        way = way if round else NOTHING
        key = digest_of([asdict(way), hands, round]) if round else ""
        if not (path := self.folder / f"policy{key}.pickle").exists():
            encoder = self.policy(way, hands, 0).encoder if round else None
            self.export(way, hands, round, out := self.folder / "export")
            trained = train(read_export(out), self.seed, self.allowance.updates, encoder)
            write_whole(path, pickle.dumps(trained))
        return pickle.loads(path.read_bytes())

    def _measure(self, way: Way, hands: str) -> dict[str, Any]:
        rounds = range(1, 1 + (0 if way.runs == "none" else ROUNDS[self.task]))
        runs = [run for round in rounds for run in self.runs(way, hands, round)]
        totals = [self.build(way, hands, round).totals for round in rounds]
        policy = self.policy(way, hands, len(rounds))
        return {
            "successes": successes(policy, self.task, self.seed, self.allowance.trials),
            "operator_seconds": int(sum(map(operator_seconds, runs))),
            "runs": len(runs),
            **{name: sum(each[name] for each in totals) for name in ("episodes", "steps")},
        }

    def result(self, way: Way, hands: str) -> dict[str, Any]:
        """The row of one way."""
        path = self.folder / "results.json"
        known = json.loads(path.read_text()) if path.exists() else {}
        key = f"{way.name}, {hands}"
        if key not in known:
            known[key] = self._measure(way, hands)
            write_json(path, known)
        about = {"learner": self.learner, "task": self.task, "way": way.name, "hands": hands, "seed": self.seed}
        return about | {"trials": self.allowance.trials, **known[key]}
