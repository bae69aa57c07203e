"""The headline pair with LeRobot's own ACT, on the box task. It runs in LeRobot's environment, and prints its rows."""

import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.proof.experiment import ACT, Allowance, Experiment
from benchmarks.proof.operators import PLAY, TaskArm
from benchmarks.proof.ways import NOTHING, REWINDING, WHOLE, Way
from corrnb.collect.checkpoint import Checkpoint
from corrnb.recording.logs import LEADER

ALLOWANCE = Allowance(demonstrations=40, updates=4000)
_SMALL = {  # Its ResNet-18 is as ever, but untrained. The rest is cut down to what one core can train.
    "type": "act",
    "device": "cpu",
    "push_to_hub": "false",
    "pretrained_backbone_weights": "null",
    "dim_model": 128,
    "dim_feedforward": 256,
    "n_encoder_layers": 1,
    "use_vae": "false",
    "dropout": 0,
    "chunk_size": 10,
    "n_action_steps": PLAY,
    "optimizer_lr": 4e-4,
    "optimizer_lr_backbone": 1e-4,
}


class Act(Checkpoint):
    """What `--policy.path` loads."""

    def act(self, pictures: Sequence[Any], states: Sequence[Any]) -> list[Any]:
        """A chunk for each picture and state."""
        pairs = zip(pictures, states, strict=True)
        return [self({"image": picture, "state": state.astype("float32"), "prompt": ""}) for picture, state in pairs]


class ActExperiment(Experiment):
    """Its policies come from `lerobot-train`."""

    learner = ACT

    def policy(self, way: Way, hands: str, round: int) -> Act:
        """The policy after this round. A later one is the first, trained on for a quarter as long."""
        return Act(str(self._checkpoint(way if round else NOTHING, hands, round)), TaskArm(self.task, 0))

    def _checkpoint(self, way: Way, hands: str, round: int) -> Path:
        folder = self.folder / way.name
        if not (checkpoint := folder / "training/checkpoints/last/pretrained_model").exists():
            options: dict[str, Any] = {f"policy.{name}": value for name, value in _SMALL.items()}
            if round:
                options = {"policy.path": self._checkpoint(NOTHING, hands, 0)}
                options |= {"policy.optimizer_lr": 1e-4, "policy.optimizer_lr_backbone": 3e-5}
            shutil.rmtree(folder, ignore_errors=True)
            self.export(way, hands, round, folder / "export", format="lerobot-v3")
            options |= {"dataset.repo_id": "local/proof", "dataset.root": folder / "export", "seed": self.seed}
            options |= {"steps": self.allowance.updates // (4 if round else 1), "batch_size": 8, "num_workers": 0}
            options |= {"output_dir": folder / "training"}
            words = [f"--{name}={value}" for name, value in options.items()]
            subprocess.run([sys.executable, "-m", "lerobot.scripts.lerobot_train", *words], stdout=2, check=True)
        return checkpoint


if __name__ == "__main__":
    experiment = ActExperiment(Path(sys.argv[1]), "box", int(sys.argv[2]), ALLOWANCE)
    print(json.dumps([experiment.result(way, LEADER) for way in (NOTHING, WHOLE, REWINDING)]))
