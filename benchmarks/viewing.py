"""How long one waits to look at data: an unchanged report, and dragging through a raw run.

Run `python benchmarks/viewing.py`, or name one of the cases `report` and `drag`. The recordings are simulated.
"""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from explorer import DRAG, explorer_page, jupyter_lab, long_run, plain_seeks
from recordings import SIZES, write_runs, write_video
from timing import heading, row


def report(folder):
    """The wall time that the report adds to `corrnb build` when no run has changed, at first and from then on."""
    write_video(folder / "run.mp4", SIZES["480p"], "MPEG-4")
    runs = write_runs(folder / "runs", folder / "run.mp4", 50)

    def build(*more):
        words = ["build", "--dataset", "fifty", "--data-root", folder, "--runs-root", runs, *more]
        began = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("corrnb"), *words], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began

    build("--no-report")
    first = build()
    page = folder / "datasets/fifty/report/build.html"
    assert page.read_text().count('<section class="run"') == 50
    with_report, without = map(
        statistics.median, zip(*[(build(), build("--no-report")) for _ in range(3)], strict=True)
    )
    first -= without
    again = with_report - without
    measured = f"{again:.1f} s, or {again / first:.0%}"
    row("The report with nothing changed, 50 runs", measured, f"The first report, {first:.1f} s")


def until_idle():
    """Wait until the processes that this one started have used under a tenth of a core for a second, or two minutes."""
    before, used = -1, 0
    deadline = time.monotonic() + 120
    while used - before > 0.1 and time.monotonic() < deadline:
        time.sleep(1)
        before, used = used, sum(sum(one.cpu_times()[:2]) for one in psutil.Process().children(recursive=True))


def drag(folder):
    """Different frames that are painted while the slider crosses a run of 1080p H.264 in five seconds."""
    for minutes in (1, 10):
        shutil.rmtree(folder / "outputs", ignore_errors=True)
        steps = list(range(minutes, 599 * minutes, 2 * minutes))
        plain = 1000 / statistics.mean(plain_seeks(long_run(folder, "H.264", minutes), steps[17::61]))
        (home := folder / f"home{minutes}").mkdir()
        with jupyter_lab(folder, home) as address, explorer_page(address) as page:
            for when in ("at once", "after reading ahead")[: 2 if minutes == 1 else 1]:
                if when != "at once":
                    until_idle()
                ours = len({frame for milliseconds, frame in page.evaluate(DRAG, steps) if milliseconds < 5000}) / 5
                case = f"Dragging through a raw 1080p run of {minutes} min, {when}"
                row(case, f"{ours:.0f} pictures a second", f"Decoding up to each frame, {plain:.1f}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (report, drag)}
    heading("Case", "Measured", "Compared with")
    for name in sys.argv[1:] or cases:
        with TemporaryDirectory() as scratch:
            cases[name](Path(scratch))
