"""Wall time of builds, start-up included, as ratios within one run. It prints the tables of docs/performance.md."""

import compileall
import json
import os
import platform
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from recordings import CODECS, SIZES, write_runs, write_video

import corrnb
from corrnb.building.plan import make_plan
from corrnb.recording.run import read_run
from corrnb.settings.values import Settings

RUNS = {"480p": 12, "720p": 6, "1080p": 4}
CORRNB = Path(sys.executable).with_name("corrnb")


@dataclass
class Cost:
    wall: float
    memory: float  # The peak of the largest process, in MB.
    cpu: float


def measure(*words, watch=False):
    """Run a command. With `watch`, its processes' memory is sampled too."""
    os.sync()  # So that no command pays for the writes of the one before.
    used, began, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL)
    while watch and process.poll() is None:
        with suppress(psutil.Error):
            peak = max([peak, *(child.memory_info().rss for child in psutil.Process(process.pid).children())])
        time.sleep(0.05)
    assert process.wait() == 0
    wall, now = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(wall, peak / 1e6, now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime)


def build(runs, *more, fresh=True, report=False, watch=False):
    dataset = runs.parent / "datasets" / runs.name
    if fresh:
        shutil.rmtree(dataset, ignore_errors=True)
    words = ["build", "--dataset", runs.name, "--data-root", runs.parent, "--runs-root", runs, *more]
    cost = measure(CORRNB, *words, *["--no-report"] * (not report), watch=watch)
    assert all(row["used"] for row in json.loads((dataset / "index.json").read_text()).values())
    return cost


def reference(kind, runs):
    needed = runs.parent / "needed.json"
    needed.write_text(
        json.dumps(make_plan(read_run(runs / "pi05_0000", Settings()), Settings()).pairing.frames.tolist())
    )
    cost = measure(sys.executable, Path(__file__).with_name("references.py"), kind, runs, needed, runs.parent / "plain")
    shutil.rmtree(runs.parent / "plain", ignore_errors=True)
    return cost


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def met(condition):
    return "met" if condition else "**missed**"


def first_builds(folder):
    row("Video", "Runs", "Plain loop", "Floor", "Ours", "Plain ÷ ours", "Ours ÷ floor", "Our CPU for a run")
    row(*["---"] * 8)
    gains, over_floor = [], []
    for size in SIZES:
        for codec in CODECS:
            write_video(video := folder / f"{size}-{codec}.mp4", SIZES[size], codec)
            runs = write_runs(folder / video.stem, video, RUNS[size])
            plain, floor, ours = reference("plain", runs).wall, reference("floor", runs).wall, build(runs)
            gains.append(plain / ours.wall)
            over_floor += [ours.wall / floor] * (size != "480p")
            times = (f"{seconds:.1f} s" for seconds in (plain, floor, ours.wall))
            row(
                f"{size} {codec}",
                RUNS[size],
                *times,
                f"{gains[-1]:.2f}",
                f"{ours.wall / floor:.2f}",
                f"{ours.cpu / RUNS[size]:.2f} s",
            )
    print()
    row("Case", "Target", "Measured", "")
    row(*["---"] * 4)
    mean = statistics.geometric_mean(gains)
    row("First build against the plain loop, geometric mean", "at least 2.5×", f"{mean:.2f}×", met(mean >= 2.5))
    row("The same, worst case", "at least 1.8×", f"{min(gains):.2f}×", met(min(gains) >= 1.8))
    row(
        "Against the floor at 720p and above, worst case",
        "at most 1.5×",
        f"{max(over_floor):.2f}×",
        met(max(over_floor) <= 1.5),
    )


def long_runs(folder):
    short, long = (
        build(write_runs(folder / f"long{n}", folder / "1080p-H.264.mp4", 1, n), watch=True) for n in (1, 10)
    )
    row(
        "One 5-minute 1080p H.264 run alone",
        "uses both cores",
        f"{long.cpu / long.wall:.2f} cores",
        met(long.cpu / long.wall > 1.5),
    )
    row(
        "That run against one a tenth as long",
        "at most 11× the time",
        f"{long.wall / short.wall:.1f}×",
        met(long.wall <= 11 * short.wall),
    )
    row("Peak memory of its worker", "under 500 MB", f"{long.memory:.0f} MB", met(long.memory < 500))


def many_runs(folder):
    """At 320 × 240, so that a thousand runs fit in the time. Larger pictures only make a first build slower."""
    write_video(video := folder / "small.mp4", (320, 240), "MPEG-4")
    small, roots = ("--set", "image_side=320"), [write_runs(folder / f"many{n}", video, n) for n in (100, 1000)]
    hundred, thousand = (build(runs, *small, watch=True) for runs in roots)
    growth, again = thousand.wall / hundred.wall, build(roots[1], *small, fresh=False).wall
    row("1,000 runs against 100", "at most 11× the time", f"{growth:.1f}×", met(growth <= 11))
    row(
        "Peak memory of a worker over 1,000 runs",
        "under 500 MB",
        f"{thousand.memory:.0f} MB",
        met(thousand.memory < 500),
    )
    share = 100 * again / thousand.wall
    row(
        "Nothing changed, 1,000 runs",
        "under 2% of the first build",
        f"{share:.1f}% ({again:.1f} s of {thousand.wall:.0f} s)",
        met(share < 2),
    )
    seconds = build(roots[1], *small, fresh=False, report=True).wall - again
    size = (folder / "datasets/many1000/report/build.html").stat().st_size / 1e6
    row("The report of those 1,000 runs", "under 25 MB", f"{size:.1f} MB, in {seconds:.0f} s", met(size < 25))
    shutil.rmtree(folder / "datasets/many1000")


def second_builds(folder):
    runs = write_runs(folder / "fifty", folder / "480p-MPEG-4.mp4", 50)
    first, unchanged = build(runs).wall, build(runs, fresh=False).wall
    report, again = (build(runs, fresh=False, report=True).wall - unchanged for _ in range(2))
    measured = f"{report:.1f} s against {first:.1f} s; {again:.1f} s when unchanged"
    row("The report, 50 runs of 480p MPEG-4", "no longer than their first build", measured, met(report <= first))
    for threshold, what in ((2.5, "raised"), (0.3, "lowered again")):
        before, began = corrnb.open_dataset("fifty", folder).index, time.perf_counter()
        result = corrnb.build(
            "fifty", data_root=folder, runs_root=runs, report=False, progress=False, creep_threshold=threshold
        )
        share, added = (
            (time.perf_counter() - began) / first,
            result.totals["steps"] - sum(r["steps"] for r in before.values()),
        )
        measured = f"{result.decoded:,} frames for {added:+,} steps, in {share:.0%} of the first build's time"
        row(
            f"A trimming threshold {what}", "decodes only what it lacks", measured, met(result.decoded == max(added, 0))
        )


if __name__ == "__main__":
    began = time.perf_counter()
    compileall.compile_dir(
        Path(corrnb.__file__).parent, quiet=1
    )  # As an install does, and as the references' libraries are.
    with tempfile.TemporaryDirectory() as tmp:
        for part in (first_builds, long_runs, second_builds, many_runs):
            part(Path(tmp))
    print(
        f"\n{os.cpu_count()} cores, {platform.machine()}, {platform.system()}; "
        f"{(time.perf_counter() - began) / 60:.1f} minutes in all."
    )
