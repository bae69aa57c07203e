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

sys.path.append(str(Path(__file__).parents[1] / "tests/explorer"))
from lab import explorer_page, jupyter_lab

JUMPS = np.random.default_rng(0).integers(0, 5900, 10).tolist()
# Moves the slider through `steps`, one each 1/60 s. Gives the times of the pictures painted, up to the last step's own.
DRAG = """async (steps) => {
  const [slider, canvas] = [".cx-slider input", ".cx-screen canvas"].map((name) => document.querySelector(name));
  const [began, painted] = [performance.now(), []];
  let moving = true;
  const done = new Promise((resolve) => new MutationObserver((_, observer) => {
    painted.push(performance.now() - began);
    if (!moving && canvas.dataset.shows.startsWith(`raw ${steps.at(-1)} `)) resolve(observer.disconnect());
  }).observe(canvas, { attributeFilter: ["data-shows"] }));
  for (const [at, step] of steps.entries()) {
    if (at) await new Promise((resolve) => setTimeout(resolve, began + at * 1000 / 60 - performance.now()));
    slider.value = step;
    slider.dispatchEvent(new Event("input"));
  }
  moving = false;
  await done;
  return painted;
}"""


def spread(times):
    return f"median {np.median(times):.0f} ms, worst {max(times):.0f} ms"


def measure(root, codec):
    write_video(root / "cycle.mp4", SIZES["1080p"], codec)
    run = write_runs(root / "outputs/runs/pi05_policy", root / "cycle.mp4", count=1, cycles=20) / "pi05_0000"
    (run / "pi05_0000.json").write_text('{"outcome": "failure", "recording_enabled": true}')  # Only a raw view.
    corrnb.build("corr_v1", data_root=root / "outputs", report=False, progress=False)
    plain = []
    for step in JUMPS[:3]:
        began = time.perf_counter()
        read_frames(run / "recording/top.mp4", [3 * step], lambda _, frame: make_picture(frame, 640, 80))
        plain.append(1000 * (time.perf_counter() - began))
    (root / "home").mkdir()
    with jupyter_lab(root, root / "home") as address, explorer_page(address) as page:
        jumps = [page.evaluate(DRAG, [step]) for step in JUMPS]
        drag = np.array(page.evaluate(DRAG, list(range(10, 5990, 20))))
        page.evaluate(DRAG, [3000])
        page.wait_for_timeout(8000)
        near = [page.evaluate(DRAG, [step])[-1] for step in [*range(3001, 3020), *range(2999, 2980, -1)]]
    first, exact = [times[0] for times in jumps], [times[-1] for times in jumps]
    print(f"{codec}, {(run / 'recording/top.mp4').stat().st_size / 1e6:.0f} MB")
    print(f"  Dragging through the run in 5 s: {(drag < 5000).sum() / 5:.0f} pictures a second")
    print(f"  A jump, first picture: {spread(first)}")
    print(f"  A jump, exact frame: {spread(exact)}")
    print(f"  A step near the cursor, after a rest of 8 s: {spread(near)}")
    print(f"  One frame through the builder's reader, with no browser: {spread(plain)}")
    print(f"  That is {np.median(plain) / np.median(first):.1f} times the wait for the first picture")


if __name__ == "__main__":
    for name in sys.argv[1:] or CODECS:
        with TemporaryDirectory() as folder:
            measure(Path(folder), name)
