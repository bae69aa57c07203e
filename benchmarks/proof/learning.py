"""Learns chunks of actions from the pictures and joints of a LeRobot export, in seconds on one core.

The proof trains over a hundred policies, so each must be cheap. This one reads an export as any other trainer would,
with pyarrow and PyAV, and knows nothing of the simulation.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import pyarrow.parquet as pq
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

HORIZON = 10  # The actions in a chunk.
_HUES = 6


@cache
def _places(height: int, width: int) -> list[NDArray[Any]]:
    return [grid.ravel() for grid in np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))]


def look(picture: NDArray[Any]) -> NDArray[Any]:
    """Each hue's x, then each one's y, then each one's amount.

    This encoder is fixed, as a frozen backbone would be. It is not told which hue is the block, the box or the fingers.
    """
    hue, saturation, _ = cv2.cvtColor(picture, cv2.COLOR_RGB2HSV).reshape(-1, 3).T
    coloured = np.flatnonzero(saturation > 128)
    hues = (hue[coloured] + 15) // 30 % _HUES  # OpenCV's hues go up to 180.
    amount = np.bincount(hues, minlength=_HUES) + 1
    x, y = (np.bincount(hues, place[coloured], _HUES) / amount for place in _places(*picture.shape[:2]))
    return np.concatenate([x, y, np.log(amount) / 10], dtype=np.float32)


@dataclass(frozen=True)
class Steps:
    """Every step of an export."""

    seen: Tensor  # What `look` gives for the top camera.
    state: Tensor
    chunks: Tensor  # Steps × `HORIZON` × columns.
    negative: Tensor  # 1 where the step is labelled as one not to imitate.
    corrected: Tensor


def _video(path: Path) -> NDArray[Any]:
    with av.open(str(path)) as video:
        video.streams.video[0].thread_count = 1
        converter = av.video.reformatter.VideoReformatter()
        frames = (converter.reformat(frame, format="rgb24") for frame in video.decode(video=0))
        return np.array([look(frame.to_ndarray()) for frame in frames])


def read_export(folder: Path) -> Steps:
    """The steps of a LeRobot v2.1 dataset.

    Past an episode's end its last action repeats, as in LeRobot's loader. A step's label is read from its task, where
    `advantage_in_task` writes it.
    """
    info = json.loads((folder / "meta/info.json").read_text())
    tasks = map(json.loads, (folder / "meta/tasks.jsonl").read_text().splitlines())
    negative = [task["task_index"] for task in tasks if task["task"].endswith("Advantage: negative")]
    episodes = []
    for number in range(info["total_episodes"]):
        where = {"episode_index": number, "episode_chunk": number // info["chunks_size"]}
        table = pq.read_table(folder / info["data_path"].format(**where)).to_pydict()
        seen = _video(folder / info["video_path"].format(video_key="observation.images.top", **where))
        actions = np.array(table["action"])
        ahead = np.minimum(np.arange(len(actions))[:, None] + np.arange(HORIZON), len(actions) - 1)
        labels = np.isin(table["task_index"], negative)
        episodes.append((seen, table["observation.state"], actions[ahead], labels, np.ravel(table["intervention"])))
    return Steps(*(torch.tensor(np.concatenate(column), dtype=torch.float32) for column in zip(*episodes, strict=True)))


def _inputs(seen: Tensor, state: Tensor, negative: Tensor) -> Tensor:
    return torch.cat([seen, state[:, :-1] / 30, state[:, -1:], negative[:, None]], 1)


def _origin(state: Tensor) -> Tensor:
    """What a chunk is relative to: the joints as they are, and a gripper that is half closed."""
    return torch.cat([state[:, :-1], torch.full_like(state[:, -1:], 0.5)], 1)[:, None]


class SmallPolicy:
    """Call it with an observation, as `collect` does.

    Joints are predicted relative to the state, as openpi does with `--delta-actions`. Inputs and outputs are scaled by
    the training data's own spread.
    """

    def __init__(self, steps: Steps, width: int = 128) -> None:
        inputs = _inputs(steps.seen, steps.state, steps.negative)
        self.mean = inputs.mean(0)
        self.spread = inputs.std(0) + 0.1
        self.scale = (steps.chunks - _origin(steps.state)).square().mean((0, 1)).sqrt() + 0.05
        hidden = [layer for size in (inputs.shape[1], width, width) for layer in (nn.Linear(size, width), nn.ReLU())]
        self.layers = nn.Sequential(*hidden, nn.Linear(width, steps.chunks[0].numel()))

    @torch.no_grad()
    def chunks(self, seen: Tensor, state: Tensor) -> Tensor:
        """A chunk for each row, as it would be in a step that is labelled positive."""
        outputs: Tensor = self.layers((_inputs(seen, state, torch.zeros(len(state))) - self.mean) / self.spread)
        return _origin(state) + outputs.view(len(state), HORIZON, -1) * self.scale

    def act(self, pictures: Sequence[NDArray[Any]], states: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """A chunk for each picture and state."""
        seen = torch.from_numpy(np.array([look(picture) for picture in pictures]))
        return self.chunks(seen, torch.from_numpy(np.array(states, np.float32))).double().numpy()

    def __call__(self, observation: Mapping[str, Any]) -> NDArray[Any]:
        return np.asarray(self.act([observation["image"]], [observation["state"]])[0])


def train(steps: Steps, seed: int, updates: int, weights: NDArray[Any] | None = None) -> SmallPolicy:
    """A policy fitted to these steps, which are drawn in proportion to `weights`.

    Every policy gets the same updates, however much data it has. A little noise stands in for augmentation.
    """
    torch.manual_seed(seed)
    policy = SmallPolicy(steps)
    inputs = (_inputs(steps.seen, steps.state, steps.negative) - policy.mean) / policy.spread
    targets = ((steps.chunks - _origin(steps.state)) / policy.scale).flatten(1)
    optimiser = torch.optim.AdamW(policy.layers.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=updates, pct_start=0.1)
    chances = torch.ones(len(inputs)) if weights is None else torch.tensor(weights)
    for batch in torch.multinomial(chances, updates * 128, replacement=True).view(updates, -1):
        noisy = inputs[batch] + 0.03 * torch.randn(len(batch), inputs.shape[1])
        optimiser.zero_grad()
        nn.functional.mse_loss(policy.layers(noisy), targets[batch]).backward()
        optimiser.step()
        schedule.step()
    return policy
