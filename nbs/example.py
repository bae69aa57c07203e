"""The one simulated run that the notebooks are shown working on, and ways to look at the results.

The policy reaches for a red block and misses it. The operator rewinds, corrects from the keyboard, and lets the policy
finish. Each check is shown on a variant of this story that has its fault; the stories are those of the demo. Many pages
damage their run or dataset, so each is made once, and every example gets a copy of its own. The LeRobot dataset has a
second camera, which is only a crop of the first, and a gripper that reports its opening from 100 down to 0.
"""

import io
import math
import shlex
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from IPython.display import Image
from matplotlib.figure import Figure
from PIL import Image as Picture

from corrnb.building.build import build_dataset
from corrnb.building.runs import open_source
from corrnb.dataset.episode import RECORD
from corrnb.dataset.reader import Dataset
from corrnb.pages import png
from corrnb.reasons import Finding
from corrnb.recording.run import Recording, read_run
from corrnb.recording.sources import read_recording
from corrnb.settings.values import Settings
from corrnb.simulation.demo import POLICIES, STORIES, write_run

_SCRATCH = TemporaryDirectory(prefix="corrnb-example-")


def scratch() -> Path:
    """An empty folder that is removed when Python ends."""
    return Path(mkdtemp(dir=_SCRATCH.name))


@cache
def _recorded(story: str, policy: str | None) -> Path:
    folder = scratch() / f"pi05_{story}"
    write_run(folder, story, seed=0, number=STORIES.index(story), policy=policy)
    return folder


def example_run(story: str = "corrected", root: Path | None = None, policy: str | None = None) -> Path:
    """The folder of a new run that acts out `story`, under `root` if one is given."""
    run = _recorded(story, policy)
    return shutil.copytree(run, (root or scratch()) / run.name)


@cache
def example_recording(story: str = "corrected") -> Recording:
    """That run, read."""
    return read_run(example_run(story), Settings())


@cache
def _built(runs: tuple[tuple[str, str | None], ...], settings: Settings) -> Path:
    root = scratch()
    for story, policy in runs:
        example_run(story, root / "runs/pi05_policy", policy)
    build_dataset("example", replace(settings, data_root=str(root)))
    return root


def _copy_of_built(runs: Iterable[tuple[str, str | None]], **settings: Any) -> Dataset:
    root = _built(tuple(runs), Settings(**{"image_side": 320, **settings}))
    dataset = Dataset(shutil.copytree(root, scratch(), dirs_exist_ok=True) / "datasets/example")
    for episode in dataset.episodes():
        (episode.path / RECORD).touch()  # As after a build, no file is newer than this one.
    return dataset


def example_dataset(*stories: str, **settings: Any) -> Dataset:
    """A new dataset called `example`, built from the example run or from these stories."""
    return _copy_of_built([(story, None) for story in stories or ["corrected"]], **settings)


def example_rounds() -> Dataset:
    """A new dataset of two rounds, with three runs of each policy. One run failed, and one fails a check."""
    rounds = (("corrected", "corrected_twice", "failure"), ("camera_late", "rewind_unlogged", "rewind_short"))
    return _copy_of_built((story, policy) for policy, own in zip(POLICIES, rounds, strict=True) for story in own)


@cache
def example_lerobot() -> Path:
    """The folder of a LeRobot v2.1 dataset called `theirs`. It is shared, so do not change it."""
    from corrnb.export import export_dataset

    root = scratch()
    for story in ("corrected", "corrected_twice"):
        write_run(root / f"runs/pi05_policy/pi05_{story}", story, seed=2, number=STORIES.index(story), wrist=True)
    settings = Settings(data_root=str(root), image_side=160, trim="none", cameras=("top", "wrist"), pictures="video")
    built = build_dataset("example", settings).dataset
    return export_dataset(
        built.path, root / "theirs", gripper_values=(100, 0), robot_type="simulated", progress=False
    ).path


def example_episode() -> tuple[Recording, Settings]:
    """That dataset's first episode, read, and the settings that were inferred for it."""
    source = open_source(Settings(source=str(example_lerobot())))
    return read_recording(source.runs[0], source.settings), source.settings


def show(figure: Figure, colours: int = 48) -> Image:
    """A plot as a small PNG for a notebook."""
    buffer = io.BytesIO()
    plot = Picture.open(io.BytesIO(png(figure))).convert("RGB")
    plot.quantize(colours, Picture.Quantize.MAXCOVERAGE, dither=Picture.Dither.NONE).save(buffer, "png", optimize=True)
    return Image(buffer.getvalue())


def show_pictures(pictures: Sequence[Any], captions: Sequence[str]) -> Image:
    """Pictures in rows of four with their captions, as one JPEG. Each is an array, a file or a file's bytes."""
    columns = min(len(pictures), 4)
    rows = math.ceil(len(pictures) / columns)
    figure = Figure(figsize=(2 * columns, 1.75 * rows), dpi=100)
    figure.subplots_adjust(0.01, 0.01, 0.99, 1 - 0.14 / rows, wspace=0.03, hspace=0.18)
    for place, (picture, caption) in enumerate(zip(pictures, captions, strict=True), 1):
        data = picture.read_bytes() if isinstance(picture, Path) else picture
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(Picture.open(io.BytesIO(data)) if isinstance(data, bytes) else data, cmap="gray")
        axes.set_title(caption, fontsize=9)
        axes.axis("off")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="jpeg", pil_kwargs={"quality": 70})
    return Image(buffer.getvalue())


def show_findings(findings: Sequence[Finding]) -> None:
    """Print what a check found. It is an error if it found nothing, so that the example fails."""
    assert findings, "The check missed the fault."
    for found in findings:
        when = "" if found["t"] is None else f" at {found['t']:.1f} s"
        print(textwrap.fill(f"{found['code']} ({found['severity']}){when}: {found['message']}", 110))


def command(line: str, folder: Path) -> str:
    """Type a command in `folder`. What it prints is shown and returned, with paths that start from there."""
    program, *words = shlex.split(line)
    done = subprocess.run([Path(sys.executable).with_name(program), *words], cwd=folder, capture_output=True, text=True)
    assert done.returncode < 2, done.stderr
    said = done.stdout.replace(f"{folder.resolve()}/", "")
    print(f"$ {line.strip()}\n{said}")
    return said
