"""A small convolutional encoder and a flow-matching head, which learn from a LeRobot export in seconds on one core.

It reads an export as any other trainer would, with pyarrow and PyAV, and knows nothing of the simulation.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
import pyarrow.parquet as pq
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

HORIZON = 10  # The actions in a chunk.
_POINTS = 12  # That the encoder learns to find in a picture.
_FLOW_STEPS = 4
_PICTURES, _ROWS = 24, 192  # In a batch, while the encoder learns and afterwards.


@dataclass(frozen=True)
class Steps:
    """Every step of an export."""

    pictures: Tensor  # Of the top camera, as bytes.
    state: Tensor
    chunks: Tensor  # Steps × `HORIZON` × columns.


def _video(path: Path) -> NDArray[Any]:
    with av.open(str(path)) as video:
        video.streams.video[0].thread_count = 1
        converter = av.video.reformatter.VideoReformatter()
        return np.array([converter.reformat(frame, format="rgb24").to_ndarray() for frame in video.decode(video=0)])


def read_export(folder: Path) -> Steps:
    """The steps of a LeRobot v2.1 dataset. Past an episode's end its last action repeats, as in LeRobot's loader."""
    info = json.loads((folder / "meta/info.json").read_text())
    episodes = []
    for number in range(info["total_episodes"]):
        where = {"episode_index": number, "episode_chunk": number // info["chunks_size"]}
        table = pq.read_table(folder / info["data_path"].format(**where)).to_pydict()
        video = _video(folder / info["video_path"].format(video_key="observation.images.top", **where))
        actions = np.array(table["action"])
        ahead = np.minimum(np.arange(len(actions))[:, None] + np.arange(HORIZON), len(actions) - 1)
        episodes.append((video, table["observation.state"], actions[ahead]))
    pictures, *others = (torch.from_numpy(np.concatenate(column)) for column in zip(*episodes, strict=True))
    return Steps(pictures, *(column.float() for column in others))


class Encoder(nn.Module):
    """Two convolutions, and then where in the picture each of their channels is strongest, as in a spatial softmax."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 16, 4, 2, 1), nn.ReLU(inplace=True), nn.Conv2d(16, _POINTS, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        colours = pictures.float().add_(24).log_().flatten(1, 2)
        mixing = 16 * (torch.eye(3) - 0.3).expand(len(pictures), 3, 3)  # Brightness counts for a tenth of colour.
        if self.training:  # A few scenes could be told apart by their exact colours, and learnt by heart.
            mixing = mixing @ (torch.eye(3) + 0.15 * torch.randn(len(pictures), 3, 3))
        balanced = torch.baddbmm(-colours[:, ::13].mean(1, keepdim=True) @ mixing, colours, mixing)
        maps = self.layers(balanced.view(pictures.shape).permute(0, 3, 1, 2))
        places = torch.cartesian_prod(*(torch.linspace(-3, 3, side) for side in maps.shape[2:]))
        points: Tensor = maps.flatten(2).softmax(2) @ places
        return points.flatten(1)


def _origin(state: Tensor) -> Tensor:
    """What a chunk is relative to: the joints as they are, and a gripper that is half closed."""
    return torch.cat([state[:, :-1], torch.full_like(state[:, -1:], 0.5)], 1)[:, None]


class SmallPolicy(nn.Module):
    """Call it with an observation, as `collect` does.

    Joints are predicted relative to the state, as openpi does with `--delta-actions`. The state and the actions are
    scaled by their spread in `steps`.
    """

    def __init__(self, steps: Steps, width: int = 192) -> None:
        super().__init__()
        self.mean = steps.state.mean(0)
        self.spread = steps.state.std(0) + torch.tensor([3.0] * (len(self.mean) - 1) + [0.1])
        self.scale = (steps.chunks - _origin(steps.state)).square().mean((0, 1)).sqrt() + 0.05
        self.size = steps.chunks[0].numel()
        self.encoder = Encoder()
        self.context = nn.Sequential(nn.Linear(2 * _POINTS + len(self.mean), width), nn.SiLU(), nn.Linear(width, width))
        self.noisy = nn.Linear(self.size + 1, width)
        self.head = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, self.size))
        self.noise = torch.Generator()

    def _context(self, points: Tensor, state: Tensor) -> Tensor:
        inputs = torch.cat([points, (state - self.mean) / self.spread], 1)
        context: Tensor = self.context(inputs + 0.03 * torch.randn_like(inputs) if self.training else inputs)
        return context

    def _arrival(self, context: Tensor, chunk: Tensor, time: Tensor) -> Tensor:
        """Where the flow through this chunk ends. It leaves from noise at time 0, and arrives at time 1."""
        arrival: Tensor = self.head(context + self.noisy(torch.cat([chunk * time, time], 1)))
        return arrival

    def loss(self, points: Tensor, steps: Steps, rows: Tensor) -> Tensor:
        """Flow matching's error on these rows, of whose pictures the encoder made `points`."""
        state = steps.state[rows]
        chunks = ((steps.chunks[rows] - _origin(state)) / self.scale).flatten(1)
        time = torch.rand(len(rows), 1).square() * (1 - 1 / _FLOW_STEPS)  # Mostly early, as in π0.
        between = torch.lerp(torch.randn_like(chunks), chunks, time)
        arrival = self._arrival(self._context(points, state), between, time)
        return nn.functional.mse_loss(arrival, chunks)

    @torch.no_grad()
    def act(self, pictures: Sequence[NDArray[Any]], states: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """Draw a chunk for each picture and state."""
        state = torch.from_numpy(np.array(states, np.float32))
        context = self._context(self.encoder(torch.from_numpy(np.array(pictures))), state)
        chunks = torch.randn(len(state), self.size, generator=self.noise)
        for step in range(_FLOW_STEPS):
            arrival = self._arrival(context, chunks, torch.full((len(state), 1), step / _FLOW_STEPS))
            chunks += (arrival - chunks) / (_FLOW_STEPS - step)
        return (_origin(state) + chunks.view(len(state), HORIZON, -1) * self.scale).double().numpy()

    def forward(self, observation: Mapping[str, Any]) -> NDArray[Any]:
        return np.asarray(self.act([observation["image"]], [observation["state"]])[0])


def _crowding(points: Tensor) -> Tensor:
    """A cost for points that lie together. Without it all of them often settle on the block, and none on the goal."""
    places = points.view(len(points), _POINTS, 2)
    return torch.exp(-5 * (places[:, None] - places[:, :, None]).square().sum(3)).mean() / 2


def _reliance(policy: SmallPolicy) -> Tensor:
    """A cost for each point that the head looks at. Without it, the head knows its few scenes by their distractor."""
    weights = policy.get_parameter("context.0.weight")[:, : 2 * _POINTS].view(-1, _POINTS, 2)
    cost: Tensor = 2e-3 * (weights.norm(dim=(0, 2)) + 1e-3).sqrt().sum()
    return cost


def _fit(policy: SmallPolicy, steps: Steps, batches: Tensor, points: Tensor | None, rate: float) -> None:
    optimiser = torch.optim.AdamW(policy.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=len(batches), pct_start=0.1)
    for rows in batches:
        optimiser.zero_grad()
        found = policy.encoder(steps.pictures[rows]) if points is None else points[rows]
        (policy.loss(found, steps, rows) + (_crowding(found) if points is None else _reliance(policy))).backward()
        optimiser.step()
        schedule.step()


def train(steps: Steps, seed: int, updates: int, encoder: Encoder | None = None) -> SmallPolicy:
    """A policy fitted to these steps.

    Pictures are most of the cost. So unless an `encoder` is given, the whole policy learns on a third as many small
    batches first. Then the head alone gets `updates` large ones.
    """
    torch.manual_seed(seed)
    policy = SmallPolicy(steps).train()
    if encoder is None:
        _fit(policy, steps, torch.randint(len(steps.state), (2 + updates // 3, _PICTURES)), None, 3e-3)
    policy.encoder = (encoder or policy.encoder).eval()
    with torch.no_grad():
        points = torch.cat([policy.encoder(pictures) for pictures in steps.pictures.split(64)])
    _fit(policy, steps, torch.randint(len(steps.state), (updates, _ROWS)), points, 5e-3)
    policy.noise.manual_seed(seed)
    return policy.eval()
