"""Export, check, clean and the recorder. It prints rows of docs/performance.md.

It uses the runs and the LeRobot dataset that it is given, and simulated ones in place of what it is not.
"""

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from recordings import SIZES, write_runs, write_video
from timing import CORRNB, heading, measure, row, seconds

import corrnb
from corrnb.export import export_dataset
from corrnb.export.cleaning import write_clean
from corrnb.settings.values import Settings

HERE = Path(__file__).resolve().parent


def add_runs(name, runs, **settings):
    """Build a dataset to which copies of these runs have been added."""
    for source in runs:
        run = Path(name, f"pi05_{len(list(Path(name).glob('*'))):02d}")
        shutil.copytree(source, run)
        (run / f"{source.name}.json").rename(run / f"{run.name}.json")
    return corrnb.build(name, runs_root=name, report=False, progress=False, **settings)


def by_lerobot(python, tool, source):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path("hub").absolute())}
    measure(python, HERE / "lerobots.py", tool, source, Path(tool).absolute(), env=os.environ | offline)
    return float(Path(f"{tool}.seconds").read_text())


def as_a_trainer_sees(export, episode):
    """The PSNR of frames at random against their JPEGs, and the median time to reach one."""
    errors = []
    times = []
    with av.open(next(Path(export).rglob("episode_000000.mp4"))) as video:
        stream = video.streams.video[0]
        stream.thread_count = 1
        for step in np.random.default_rng(0).integers(episode.meta["steps"], size=200).tolist():
            began = time.perf_counter()
            video.seek(int(step / 30 / stream.time_base), stream=stream)
            frame = next(frame for frame in video.decode(stream) if frame.time > (step - 0.5) / 30)
            times.append(time.perf_counter() - began)
            own = np.asarray(Image.open(episode.frame(step)), np.float32)
            errors.append(np.square(frame.to_ndarray(format="rgb24") - own).mean())
    return 10 * np.log10(255**2 / np.mean(errors)), 1000 * statistics.median(times)


def first_export(given):
    runs = (given.runs * 4)[:4]
    built = add_runs("four", runs, fps=30)
    ours = measure(CORRNB, "export", "--dataset", "four", "--out", "first").wall
    steps = built.totals["steps"]
    row(f"A first export of {steps:,} steps", f"{steps / ours:.0f} steps a second", "")
    if given.lerobot:
        writer = by_lerobot(given.lerobot, "write", built.path / "raw_episodes")
        row("The same", f"{writer / ours:.1f}× as fast", "LeRobot's writer")
    add_runs("packed", runs, fps=30, pictures="video")
    packed = measure(CORRNB, "export", "--dataset", "packed").wall
    row("The same from `pictures = video`", f"{ours / packed:.1f}× as fast", "From JPEG files")
    psnr, reach = as_a_trainer_sees("first", built.dataset.episodes()[0])
    size = sum(path.stat().st_size for path in Path("first").rglob("*.mp4")) / 1e6
    row("Its videos", f"{size:.0f} MB, with a PSNR of {psnr:.1f} dB", "")
    row("Reaching one of their frames at random", f"{reach:.1f} ms", "")


def one_more_run(given):
    add_runs("many", given.runs[:1] * given.few)
    few = measure(CORRNB, "export", "--dataset", "many", "--out", "few").wall
    add_runs("many", given.runs[:1] * 9 * given.few)
    first = measure(CORRNB, "export", "--dataset", "many", watch=True)
    add_runs("many", given.runs[-1:])
    again = measure(CORRNB, "export", "--dataset", "many").wall
    measured = f"{first.wall:.1f} s, or {first.wall / few:.1f}× the time"
    row(f"Exporting {10 * given.few} runs", measured, f"{given.few} runs")
    row("Exporting them after one more run", f"{again:.1f} s, or {again / first.wall:.0%}", "Their first export")
    row("Peak memory of an export's worker", f"{first.memory:.0f} MB", "")


def repeated(source, count):
    """The first episode of a v2.1 dataset, `count` times over."""
    root = Path(f"theirs{count}")
    shutil.copytree(source / "meta", root / "meta", ignore=shutil.ignore_patterns("corrnb*"))
    (root / "data/chunk-000").mkdir(parents=True)
    table = pq.read_table(source / "data/chunk-000/episode_000000.parquet")
    rows = len(table)
    for number in range(count):
        for name, values in (("episode_index", [number] * rows), ("index", number * rows + np.arange(rows))):
            table = table.set_column(table.column_names.index(name), name, pa.array(values))
        pq.write_table(table, root / f"data/chunk-000/episode_{number:06d}.parquet")
        for video in source.glob("videos/*/*/episode_000000.mp4"):
            copy = root / video.relative_to(source).with_stem(f"episode_{number:06d}")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(video, copy)
    listed = json.loads((source / "meta/episodes.jsonl").read_text().splitlines()[0])
    (root / "meta/episodes.jsonl").write_text(
        "\n".join(json.dumps(listed | {"episode_index": n}) for n in range(count))
    )
    info = json.loads((root / "meta/info.json").read_text()) | {"splits": {"train": f"0:{count}"}}
    (root / "meta/info.json").write_text(json.dumps(info | {"total_episodes": count, "total_frames": count * rows}))
    return root


def decode(path):
    with av.open(path) as video:
        video.streams.video[0].thread_count = 1
        return sum(1 for _ in video.decode(video=0))


def check(given):
    few, many = (
        measure(CORRNB, "check", "--from", repeated(given.source, count), "--no-report", watch=True)
        for count in (2, 20)
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        floor = seconds(lambda: list(pool.map(decode, Path("theirs20").rglob("*.mp4"))))
    row("`check` of 20 episodes", f"{many.wall:.1f} s, or {many.wall / floor:.2f}× the time", "Decoding every frame")
    row("The same", f"{many.wall / few.wall:.1f}× the time", "2 episodes")
    row("Peak memory of a check's worker", f"{many.memory:.0f} MB", "")

    def quickest(*words):
        return min(measure(*words).wall for _ in range(3))

    for count in (4, 100):
        ours = quickest(CORRNB, "check", "--from", root := repeated(given.source, count), "--tables-only")
        theirs = f"lerobot-doctor, {quickest(given.doctor, 'check', root):.2f} s" if given.doctor else ""
        row(f"`check --tables-only` of {count}", f"{ours:.2f} s", theirs)


def clean(given):
    """It cleans the datasets that `check` made."""
    options = {"trim": "none", "report": False, "progress": False}
    corrnb.clean("theirs20", "v3", format="lerobot-v3", **options)
    for version, source in (("v2.1", "theirs20"), ("v3.0", "v3")):
        checked = corrnb.check(source, drop=[3, 7], **options).dataset
        ours = min(seconds(write_clean, checked, f"{source}-clean{n}", None, Settings(), False) for n in range(3))
        copy = min(seconds(shutil.copytree, source, f"{source}-copy{n}") for n in range(3))
        measured = f"{ours:.2f} s, or {ours / copy:.0f}× the time"
        row(f"`clean` that drops 2 of 20, {version}, beyond the check", measured, "Copying the folder")
    if given.lerobot:
        corrnb.clean("theirs4", "four-v3", format="lerobot-v3", **options)
        ours = measure(CORRNB, "clean", "--from", "four-v3", "--trim", "none", "--drop", "1", "--no-report").wall
        theirs = by_lerobot(given.lerobot, "delete", Path("four-v3").absolute())
        row("`clean` that drops 1 of 4, with its check", f"{theirs / ours:.0f}× as fast", "LeRobot's `delete_episodes`")


def recorder(given):
    """A second's pictures at a time, 30 a second, as a camera gives them."""
    with av.open(given.runs[0] / "recording/top.mp4") as video:
        frames = zip(range(30), video.decode(video=0), strict=False)
        pictures = [frame.to_ndarray(width=1920, height=1080, format="rgb24") for _, frame in frames]
    calls = []
    copies = []
    with corrnb.Recorder("pi05_recorded") as run:
        start = time.perf_counter()
        for tick, picture in enumerate(pictures * 10):
            time.sleep(max(start + tick / 30 - time.perf_counter(), 0))
            for times, call in ((calls, run.frame), (copies, np.copy))[:: 1 if tick % 2 else -1]:
                began = time.perf_counter()
                call(picture)
                times.append(time.perf_counter() - began)
    dropped = json.loads(Path("pi05_recorded/recording/top_meta.json").read_text()).get("dropped_frames", 0)
    call, copy = statistics.median(calls), statistics.median(copies)
    measured = f"{1000 * call:.1f} ms, or {call / copy:.1f}× the time; {dropped} of 300 dropped"
    row("`Recorder.frame` at 1080p, median", measured, "Copying the picture")


def simulate_what_is_missing(given):
    if not given.runs:
        print("No runs were given, so simulated ones are used.")
        write_video(Path("simulated.mp4"), SIZES["480p"], "H.264")
        given.runs = sorted(write_runs(Path("simulated"), Path("simulated.mp4"), 1).iterdir())
    if not given.source:
        print("No LeRobot dataset was given, so an export of the first run is used.")
        given.source = export_dataset(add_runs("one", given.runs[:1], fps=30).path, "source", progress=False).path


def absolute(text):
    return Path(text).absolute()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=absolute, help="successful runs that build with the default settings")
    parser.add_argument("--source", type=absolute, help="a LeRobot v2.1 dataset whose first episode is sound")
    parser.add_argument("--lerobot", type=absolute, help="a Python that has LeRobot, to compare with")
    parser.add_argument("--doctor", type=absolute, help="the lerobot-doctor program, to compare with")
    parser.add_argument("--few", type=int, default=5, help="export this many runs, and ten times as many")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as tmp:
        os.chdir(tmp)
        simulate_what_is_missing(given)
        heading("Case", "Measured", "Compared with")
        for part in (first_export, one_more_run, check, clean, recorder):
            part(given)
