"""One run by a scripted operator, who demonstrates, takes over or rewinds, and the faults that a run can be given."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.proof.worlds import TASKS
from corrnb.arrays import Floats
from corrnb.collect import ScriptedOperator, SimulatedArm, collect
from corrnb.collect.simulated import Script
from corrnb.recording.logs import LEADER
from corrnb.simulation.task import STRIDE, Waypoint

SIZE = (96, 72)  # Of the top camera's pictures.
PLAY = 5  # The rows of a chunk that are played.
LATE, OFFSET, STALL, KNOCK = FAULTS = ("late camera", "leader's offset", "stalled joint", "knocked block")
_SETTING_THE_TABLE = 5  # Seconds of each run that no recording holds.
_PUTTING_BACK = 3  # The script puts things back at once. A person is taken to need this many seconds more.


class TaskArm(SimulatedArm):
    """The simulated arm at one of the tasks."""

    def __init__(self, task: str, seed: int, fault: str = "") -> None:
        super().__init__(seed, SIZE, ("top",), late=5 if fault == LATE else 0)
        self.world = TASKS[task](seed)
        self.fault = fault
        self.stalls = 25 if fault == STALL else 0  # The commands that its base will ignore, once the block is lifted.

    def send(self, target: Floats) -> None:
        if self.stalls and self.world.held and self.world.block[2] > 0.04:
            self.stalls -= 1
            target = np.append(self.world.target[0], target[1:])
        super().send(target)


class TakingOver(ScriptedOperator):
    """Sees the same trouble at the same moment, and recovers from where the arm is, as in LeRobot's DAgger mode."""

    def _rewind(self) -> Script:
        return iter(())

    def _clearing(self) -> list[Waypoint]:
        """Open the fingers, and lift them clear if they are beside the block."""
        world, tip = self.world, self.world.tip
        if world.held:
            return []
        heights = [tip[2]] * (3 if world.state[6] else 0)
        if np.linalg.norm((tip - world.block)[:2]) > 0.004:
            heights += list(np.arange(tip[2], 0.05, STRIDE)[1:])
        return [(np.append(tip[:2], height), 0.0) for height in heights]


def _miscalibrate(run: Path) -> None:
    """Make the recorded commands those of a leader whose shoulder reads 15° more than the arm's."""
    rows = pd.read_csv(table := run / "recording/states.csv")
    rows.loc[rows["event_type"] == "command", "j1"] += 15
    rows.to_csv(table, index=False)


def one_run(arm: TaskArm, policy: Any, hands: str, rewinds: bool = True, **options: Any) -> Path:
    """Record a run. Without a policy it is a demonstration. `options` are those of `collect`."""
    misplaced = 0.03 if arm.fault == KNOCK else 0.001
    operator = (ScriptedOperator if rewinds else TakingOver)(arm, hands == LEADER, misplaced)
    options |= {"real_time": False, "check": False, "progress": False}
    (run,) = collect(arm, policy, operator=operator, runs=1, play=PLAY, segment=1, **options)
    if arm.fault == OFFSET:
        _miscalibrate(run)
    return run


def operator_seconds(run: Path) -> float:
    """What a run cost its operator. Recordings have ten frames a second."""
    frames = len((run / "recording/top_frame_log.csv").read_text().splitlines()) - 1
    log = run / "log.jsonl"
    events = [json.loads(line)["type"] for line in log.read_text().splitlines()] if log.exists() else []
    rewound = sum(pair == ("rewind", "correction") for pair in zip(events, events[1:], strict=False))
    return frames / 10 + _SETTING_THE_TABLE + _PUTTING_BACK * rewound
