"""Wall time of builds, start-up included, as ratios within one run. It prints the tables of docs/performance.md."""

import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from recordings import CODECS, SIZES, write_runs, write_video
from timing import CORRNB, heading, measure, row

import corrnb
from corrnb.building.plan import make_plan
from corrnb.recording.run import read_run
from corrnb.settings.values import Settings

RUNS = {"480p": 12, "720p": 6, "1080p": 4}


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


def first_builds(folder):
    heading("Video", "Runs", "Plain loop", "Floor", "Ours", "Plain ÷ ours", "Ours ÷ floor", "Our CPU for a run")
    gains = []
    for size in SIZES:
        for codec in CODECS:
            write_video(video := folder / f"{size}-{codec}.mp4", SIZES[size], codec)
            runs = write_runs(folder / video.stem, video, RUNS[size])
            plain, floor, ours = reference("plain", runs).wall, reference("floor", runs).wall, build(runs)
            gains.append(plain / ours.wall)
            times = (f"{seconds:.1f} s" for seconds in (plain, floor, ours.wall))
            ratios = f"{gains[-1]:.2f}", f"{ours.wall / floor:.2f}"
            row(f"{size} {codec}", RUNS[size], *times, *ratios, f"{ours.cpu / RUNS[size]:.2f} s")
    heading("Case", "Measured", "Compared with")
    row("A first build, geometric mean", f"{statistics.geometric_mean(gains):.2f}× as fast", "The plain loop")


def long_runs(folder):
    video = folder / "1080p-H.264.mp4"
    short, long = (build(write_runs(folder / f"long{n}", video, 1, n), watch=True) for n in (1, 10))
    growth = f"{long.wall / short.wall:.1f}× the time, on {long.cpu / long.wall:.2f} cores"
    row("One 5-minute 1080p H.264 run alone", growth, "One a tenth as long")
    row("Peak memory of its worker", f"{long.memory:.0f} MB", "")


def many_runs(folder):
    """At 320 × 240, so that a thousand runs fit in the time. Larger pictures only make a first build slower."""
    write_video(video := folder / "small.mp4", (320, 240), "MPEG-4")
    small = "--set", "image_side=320"
    roots = [write_runs(folder / f"many{n}", video, n) for n in (100, 1000)]
    hundred, thousand = (build(runs, *small, watch=True) for runs in roots)
    again = build(roots[1], *small, fresh=False).wall
    row("1,000 runs", f"{thousand.wall:.0f} s, or {thousand.wall / hundred.wall:.1f}× the time", "100 runs")
    row("Peak memory of a worker over them", f"{thousand.memory:.0f} MB", "")
    row("Those again, with nothing changed", f"{again:.1f} s, or {again / thousand.wall:.1%}", "Their first build")
    seconds = build(roots[1], *small, fresh=False, report=True).wall - again
    size = (folder / "datasets/many1000/report/build.html").stat().st_size / 1e6
    row("The report of those 1,000 runs", f"{size:.1f} MB, in {seconds:.0f} s", "")
    shutil.rmtree(folder / "datasets/many1000")


def second_builds(folder):
    runs = folder / "480p-MPEG-4"
    first = build(runs).wall
    for threshold, what in ((2.5, "raised"), (0.3, "lowered again")):
        before = sum(row["steps"] for row in corrnb.open_dataset(runs.name, folder).index.values())
        began = time.perf_counter()
        options = {"report": False, "progress": False, "creep_threshold": threshold}
        result = corrnb.build(runs.name, data_root=folder, runs_root=runs, **options)
        share = (time.perf_counter() - began) / first
        added = result.totals["steps"] - before
        measured = f"{result.decoded:,} frames decoded for {added:+,} steps, in {share:.0%} of the time"
        row(f"A trimming threshold {what}", measured, "The first build")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as tmp:
        for part in (first_builds, long_runs, second_builds, many_runs):
            part(Path(tmp))
