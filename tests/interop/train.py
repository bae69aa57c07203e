"""Runs in the current LeRobot's environment: train.py EXPORT. LeRobot's own trainer trains a small ACT policy on it."""

import re
import subprocess
import sys

options = {
    "dataset.repo_id": "local/merged",
    "dataset.root": sys.argv[1],
    "policy.type": "act",
    "policy.device": "cpu",
    "policy.push_to_hub": "false",
    "policy.pretrained_backbone_weights": "null",
    "policy.dim_model": 64,
    "policy.dim_feedforward": 128,
    "policy.chunk_size": 10,
    "policy.n_action_steps": 10,
    "policy.optimizer_lr": 1e-3,
    "output_dir": f"{sys.argv[1]}-trained",
    "save_checkpoint": "false",
    "steps": 30,
    "log_freq": 10,
    "batch_size": 4,
    "num_workers": 0,
}
words = [sys.executable, "-m", "lerobot.scripts.lerobot_train", *(f"--{key}={value}" for key, value in options.items())]
done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
losses = [float(loss) for loss in re.findall(r" loss:(\S+)", done.stdout)]
assert done.returncode == 0 and len(losses) == 3 and losses[-1] < losses[0], done.stdout
print(f"LeRobot trains ACT for 30 steps on a merged export. The loss falls from {losses[0]} to {losses[-1]}.")
