"""Demonstrate, train, collect with that policy, prepare the same runs in each way, train again, and count successes.

Everything here goes through what a user has: `collect`, `corrnb.build` and `export_dataset`. A way of preparing runs is
nothing but options for those.
"""

import json
import shutil
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

import corrnb
from benchmarks.proof.learning import SmallPolicy, read_export, train
from corrnb.collect import ScriptedOperator, SimulatedArm, collect
from corrnb.export import export_dataset, sampling_weights
from corrnb.files import write_json
from corrnb.simulation.world import World

SIZE = (96, 72)  # Of the top camera's pictures.
PLAY = 5  # The rows of a chunk that are played.
TRIAL_SECONDS = 20
RESET_SECONDS = 5  # What setting the table is taken to cost an operator, for each run.
KEYS, SMOOTH = "keyboard", "smooth"


@dataclass(frozen=True)
class Allowance:
    """What is the same for every way."""

    demonstrations: int = 4
    runs: int = 20
    updates: int = 1500
    trials: int = 100


@dataclass(frozen=True)
class Preparation:
    """One way: what is added to the first demonstrations."""

    name: str
    runs: str = "corrected"  # Or `none`, `faulty`, `more` demonstrations, or demonstrations for the `same time`.
    build: Mapping[str, Any] = field(default_factory=dict)
    export: Mapping[str, Any] = field(default_factory=dict)
    weight: float = 1  # Of a corrected step.
    unflagged: bool = False  # Leave out the runs whose scene or camera a check warns of.
    hands: tuple[str, ...] = (KEYS, SMOOTH)


# With every stage read as the policy's and the log's rewinds unread, nothing is cut out.
_UNCUT = {"words": ("rewind:model", "wait:model"), "checks": "warn"}
_SHORT_GUARDS = {"guard_before": 0.1, "guard_after": 0.3}
WAYS = (
    Preparation("nothing else", "none", hands=(SMOOTH,)),
    Preparation("the raw runs", build=_UNCUT | {"trim": "none"}),
    Preparation("the raw runs, idle steps trimmed", build=_UNCUT),
    Preparation("an unpaced build"),
    Preparation("a paced build", build={"pace_corrections": True}),
    Preparation("an unpaced build with creeping kept", build={"trim_mid_idle": False}),
    Preparation("an unpaced build with creep_threshold = 2", build={"creep_threshold": 2}, hands=(KEYS,)),
    Preparation("an unpaced build with guards of 0.1 and 0.3 s", build=_SHORT_GUARDS, hands=(KEYS,)),
    Preparation("an unpaced build split at seams", export={"split_at_seams": "all"}),
    Preparation("an unpaced build with corrections weighted 3×", weight=3),
    Preparation("an unpaced build with experience labels", export={"advantage_in_task": True}),
    Preparation(
        "the corrections alone", build={"words": ("model:wait",), "checks": "warn"}, export={"split_at_seams": "all"}
    ),
    Preparation("faulty runs, checks off", "faulty", {"checks": "warn"}, hands=(SMOOTH,)),
    Preparation("faulty runs, less those that checks flag", "faulty", unflagged=True, hands=(SMOOTH,)),
    Preparation("as many more demonstrations as runs", "more", hands=(SMOOTH,)),
    Preparation("demonstrations for the same operator time", "same time"),
)


def successes(policy: SmallPolicy, seed: int, trials: int) -> int:
    """In how many trials the policy does the task.

    The starts come from a stream that no run was collected from, and within a seed every policy gets the same ones.
    """
    worlds = [World(seed, trial, 1) for trial in range(trials)]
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


def _operator_seconds(runs: list[Path]) -> float:
    """Recordings have ten frames a second."""
    frames = sum(len((run / "recording/top_frame_log.csv").read_text().splitlines()) - 1 for run in runs)
    return frames / 10 + RESET_SECONDS * len(runs)


class Experiment:
    """One seed's runs and results. They stay in its folder, so an interrupted proof goes on where it stopped."""

    def __init__(self, folder: Path, seed: int, allowance: Allowance) -> None:
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
        self.folder = folder.absolute() / "-".join(map(str, [*asdict(allowance).values(), "seed", seed]))
        self.folder.mkdir(parents=True, exist_ok=True)
        self.seed = seed
        self.allowance = allowance
        self.settings = self.folder / "settings.ini"  # In place of the project's own.
        self.settings.write_text(
            f"[corrnb]\ndata_root = .\npictures = video\nimage_side = {SIZE[0]}\nworkers = 1\nreport = false\n"
            "pace_corrections = false\n"  # Only the way that says so is paced.
        )

    def _one_run(self, root: Path, kind: str, hands: str, number: int) -> list[Path]:
        fault = number % 3 if kind == "faulty" else 0  # 1 is a late camera, and 2 a block that is put back 3 cm off.
        stream = {"first": 0, "corrected": 1, "faulty": 1}.get(kind, 2)
        arm = SimulatedArm(1000 * (3 * self.seed + stream + 1) + number, SIZE, ("top",), late=5 if fault == 1 else 0)
        operator = ScriptedOperator(arm, hands == SMOOTH, 0.03 if fault == 2 else 0.001)
        policy = self.first_policy if stream == 1 else None
        quietly: dict[str, Any] = {"real_time": False, "check": False, "progress": False, "settings": self.settings}
        return collect(arm, policy, operator=operator, out=root, runs=1, play=PLAY, segment=1, **quietly)

    def runs(self, kind: str, hands: str) -> list[Path]:
        """Runs of this kind, which are collected when they are first asked for."""
        root = self.folder / "runs" / f"{kind}-{hands}"
        if not root.exists():
            partial = root.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            wanted = self.allowance.demonstrations if kind == "first" else self.allowance.runs
            seconds = _operator_seconds(self.runs("corrected", hands)) if kind == "same time" else 0
            made: list[Path] = []
            while _operator_seconds(made) < seconds if seconds else len(made) < wanted:
                made += self._one_run(partial, kind, hands, len(made))
            partial.rename(root)
        return sorted(root.iterdir())

    def _build(self, name: str, runs: list[Path], **options: Any) -> Any:
        only = [run.name for run in runs]
        return corrnb.build(name, runs_root=runs[0].parent, run=only, settings=self.settings, progress=False, **options)

    @cached_property
    def demonstrations(self) -> Path:
        """The dataset of the first demonstrations."""
        return Path(self._build("first", self.runs("first", SMOOTH)).path)

    @cached_property
    def first_policy(self) -> SmallPolicy:
        """The policy that knows only those."""
        return self._trained(WAYS[0], self.demonstrations)[0]

    def _trained(self, way: Preparation, dataset: Path) -> tuple[SmallPolicy, int]:
        demos = [] if dataset == self.demonstrations else [self.demonstrations]
        out = self.folder / "export"
        export_dataset(dataset, out, demos=demos, settings=self.settings, progress=False, **way.export)
        steps = read_export(out)
        share = way.weight / (way.weight - 1 + 1 / max(steps.corrected.mean().item(), 1e-9))
        weights = None if way.weight == 1 else sampling_weights(out, share)
        shutil.rmtree(out)
        return train(steps, self.seed, self.allowance.updates, weights), len(steps.state)

    def _measure(self, way: Preparation, hands: str) -> dict[str, Any]:
        dataset, about = self.demonstrations, {}
        if way.runs != "none":
            runs = self.runs(way.runs, hands)
            options = zlib.crc32(json.dumps(way.build).encode())  # Ways that differ only later share a build.
            name = f"{way.runs.replace(' ', '-')}-{hands}-{options}"
            built = self._build(name, runs, **way.build)
            codes = {stem: {found["code"] for found in row["findings"]} for stem, row in built.index.items()}
            flagged = [run for run in runs if codes[run.name] & {"seam_scene", "camera_latency"}]
            if way.unflagged and flagged:
                built = self._build(f"{name}-unflagged", [run for run in runs if run not in flagged], **way.build)
            dataset = built.path if built.totals["episodes"] else dataset
            about = built.totals | {"flagged": len(flagged), "operator_seconds": round(_operator_seconds(runs))}
        policy, steps = self._trained(way, dataset)
        return about | {"steps": steps, "successes": successes(policy, self.seed, self.allowance.trials)}

    def result(self, way: Preparation, hands: str) -> dict[str, Any]:
        """The row of one way."""
        path = self.folder / "results.json"
        known = json.loads(path.read_text()) if path.exists() else {}
        key = f"{way.name}, {hands}"
        if key not in known:
            known[key] = self._measure(way, hands)
            write_json(path, known)
        return {"way": way.name, "hands": hands, "seed": self.seed, "trials": self.allowance.trials, **known[key]}
