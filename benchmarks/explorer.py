"""How well scrubbing keeps up on a simulated 1080p run of ten minutes, in a real JupyterLab and chromium."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from recordings import CODECS, SIZES, write_runs, write_video

import corrnb
from corrnb.video.pictures import make_picture
from corrnb.video.reading import read_frames

sys.path.extend(str(Path(__file__).parents[1] / folder) for folder in ("tests", "tests/explorer"))
from lab import explorer_page, jupyter_lab

JUMPS = np.random.default_rng(0).integers(0, 5900, 10).tolist()
# Moves the slider through `steps`, one each 1/60 s. Gives the time and the frame of each picture painted, up to the
# last step's own.
DRAG = """async (steps) => {
  const [slider, canvas] = [".cx-slider input", ".cx-screen canvas"].map((name) => document.querySelector(name));
  const [began, painted] = [performance.now(), []];
  let moving = true;
  const done = new Promise((resolve) => new MutationObserver((_, observer) => {
    painted.push([performance.now() - began, canvas.dataset.frame]);
    if (!moving && canvas.dataset.shows.startsWith(`raw ${steps.at(-1)} `)) resolve(observer.disconnect());
  }).observe(canvas, { attributeFilter: ["data-shows"] }));
  for (const [at, step] of steps.entries()) {
    if (at) await new Promise((resolve) => setTimeout(resolve, began + at * 1000 / 60 - performance.now()));
    slider.value = step;
    slider.dispatchEvent(new Event("input"));
  }
  moving = false;
  if (!canvas.dataset.shows.startsWith(`raw ${steps.at(-1)} `)) await done;
  return painted;
}"""


def spread(times):
    return f"median {np.median(times):.0f} ms, worst {max(times):.0f} ms"


def long_run(root, codec, minutes=10):
    """The folder of the run, which is in the dataset corr_v1 under `root`."""
    if not (root / "cycle.mp4").exists():
        write_video(root / "cycle.mp4", SIZES["1080p"], codec)
    run = write_runs(root / "outputs/runs/pi05_policy", root / "cycle.mp4", count=1, cycles=2 * minutes) / "pi05_0000"
    (run / "pi05_0000.json").write_text('{"outcome": "failure", "recording_enabled": true}')  # Only a raw view.
    corrnb.build("corr_v1", data_root=root / "outputs", report=False, progress=False)
    return run


def plain_seeks(run, steps):
    """The milliseconds that the builder's reader takes for the frame of each step."""
    plain = []
    for step in steps:
        began = time.perf_counter()
        read_frames(run / "recording/top.mp4", [3 * step], lambda _, frame: make_picture(frame, 640, 80))
        plain.append(1000 * (time.perf_counter() - began))
    return plain


def measure(root, codec):
    run = long_run(root, codec)
    plain = plain_seeks(run, JUMPS[:3])
    (root / "home").mkdir()
    with jupyter_lab(root, root / "home") as address, explorer_page(address) as page:
        jumps = [page.evaluate(DRAG, [step]) for step in JUMPS]
        page.evaluate(DRAG, [3000])
        page.wait_for_timeout(8000)
        near = [page.evaluate(DRAG, [step])[-1][0] for step in [*range(3001, 3020), *range(2999, 2980, -1)]]
    first, exact = [painted[0][0] for painted in jumps], [painted[-1][0] for painted in jumps]
    print(f"{codec}, {(run / 'recording/top.mp4').stat().st_size / 1e6:.0f} MB")
    print(f"  A jump, first picture: {spread(first)}")
    print(f"  A jump, exact frame: {spread(exact)}")
    print(f"  A step near the cursor, after a rest of 8 s: {spread(near)}")
    print(f"  One frame through the builder's reader, with no browser: {spread(plain)}")
    print(f"  That is {np.median(plain) / np.median(first):.1f} times the wait for the first picture")


if __name__ == "__main__":
    for name in sys.argv[1:] or CODECS:
        with TemporaryDirectory() as folder:
            measure(Path(folder), name)
