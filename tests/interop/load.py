"""Runs in a LeRobot environment: load.py EXPORT DATASETS BACKEND.

Compares every step that LeRobot's loader returns with the built episode that it came from.
"""

import json
import sys
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from PIL import Image

HORIZON, CAMERA = 50, "observation.images.top"


@lru_cache(8)
def picture(path, width, height):
    """A built picture, centred on black."""
    canvas = Image.new("RGB", (width, height))
    with Image.open(path) as built:
        canvas.paste(built, ((width - built.width) // 2, (height - built.height) // 2))
    return np.asarray(canvas, np.int16)


def distance(a, b):
    return float(np.square(a[::2, ::2] - b[::2, ::2], dtype=np.float32).mean()) ** 0.5


def check_picture(item, episode, step, steps):
    """The picture is close to the step's own, and closer to no neighbour's."""
    got = (item[CAMERA] * 255).round().permute(1, 2, 0).numpy().astype(np.int16)
    near = [at for at in (step - 1, step, step + 1) if 0 <= at < steps]
    built = {at: picture(episode / f"frames/{at:06d}.jpg", got.shape[1], got.shape[0]) for at in near}
    errors = {at: distance(got, other) for at, other in built.items()}
    assert errors[step] < 8, (episode, step, errors)
    # Neighbours that differ by less than compression does cannot be told apart.
    distinct = [at for at in near if distance(built[at], built[step]) > errors[step]]
    assert all(errors[step] < errors[at] for at in distinct), (episode, step, errors)
    return errors[step], len(distinct) == len(near) - 1


def main(export, datasets, backend):
    torch.set_num_threads(1)
    fps = json.loads((export / "meta/info.json").read_text())["fps"]
    chunks = {"action": [step / fps for step in range(HORIZON)]}
    loaded = LeRobotDataset("local/export", root=export, delta_timestamps=chunks, video_backend=backend)
    index, pictures, states = 0, [], []
    for origin in json.loads((export / "meta/corrnb.json").read_text())["episodes"]:
        episode = datasets / origin["dataset"] / "raw_episodes" / origin["run"]
        meta, arrays = json.loads((episode / "meta.json").read_text()), dict(np.load(episode / "episode.npz"))
        state, actions, last = arrays["state"], arrays["actions"], origin["stop"] - 1
        if np.load(episode / "steps.npz")["seam"][last + 1 : last + 2].any():
            actions[last] = state[last]
        for step in range(origin["start"], origin["stop"]):
            item, ahead, where = loaded[index], step + np.arange(HORIZON), (episode, step)
            assert np.array_equal(item["observation.state"].numpy(), state[step]), where
            assert np.array_equal(item["action"].numpy(), actions[ahead.clip(max=last)]), where
            assert np.array_equal(item["action_is_pad"].numpy(), ahead > last), where
            assert item["intervention"].dtype == torch.bool
            corrected = meta["step_modes"][step] == "correct" and not origin["demonstration"]
            assert item["intervention"].item() == corrected, where
            assert (item["task"], item["episode_index"].item()) == (meta["task"], origin["episode_index"]), where
            pictures.append(check_picture(item, episode, step, len(state)))
            states.append(state[step])
            index += 1
    assert index == len(loaded)
    stats = loaded.meta.stats["observation.state"]
    assert np.allclose(stats["mean"], np.mean(states, axis=0, dtype=float), atol=1e-6)
    assert np.allclose(stats["std"], np.std(states, axis=0, dtype=float), atol=1e-6)
    errors, told_apart = np.array(pictures).T
    print(
        f"LeRobot {version('lerobot')} ({backend}), {export.name}: {loaded.num_episodes} episodes, {index:,} steps "
        f"({index / fps / 60:.1f} min) agree. Pictures are within {errors.max():.1f} levels RMS, and "
        f"{told_apart.mean():.0%} can be told from both neighbours."
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
