"""Export, check, clean and the recorder, on the kit's real SO-101 footage. It prints rows of docs/performance.md.

export.py KIT LEROBOT_PYTHON DOCTOR
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from timing import CORRNB, heading, measure, row, seconds, target

import corrnb
from corrnb.export.cleaning import write_clean
from corrnb.settings.values import Settings

HERE = Path(__file__).resolve().parent
KIT, LEROBOT, DOCTOR = (Path(word).absolute() for word in sys.argv[1:])
RELEASED = "b33cc2b"


def add_runs(name, sources, **settings):
    """Build a dataset to which these runs of the kit have been added."""
    for source in sources:
        run = Path(name, f"pi05_{len(list(Path(name).glob('*'))):02d}")
        shutil.copytree(KIT / "real/runs" / f"pi05_so101_cube_{source}", run)
        (run / f"pi05_so101_cube_{source}.json").rename(run / f"{run.name}.json")
    return corrnb.build(name, runs_root=name, report=False, progress=False, **settings)


def by_lerobot(tool, source):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path("hub").absolute())}
    measure(LEROBOT, HERE / "lerobots.py", tool, source, Path(tool).absolute(), env=os.environ | offline)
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


def first_export():
    built = add_runs("four", [0, 1, 0, 1], fps=30)
    Path("released").mkdir()
    archive = subprocess.run(["git", "-C", HERE.parent, "archive", RELEASED, "corrnb", "nbs"], capture_output=True)
    subprocess.run(["tar", "-x", "-C", "released"], input=archive.stdout, check=True)
    measure(sys.executable, "-m", "compileall", "released")
    export = "export", "--dataset", "four", "--out"
    theirs = measure(CORRNB, *export, "before", env=os.environ | {"PYTHONPATH": "released"}).wall
    ours = measure(CORRNB, *export, "after").wall
    measured = f"{theirs / ours:.2f}× ({built.totals['steps'] / ours:.0f} steps a second)"
    target(
        f"A first export of {built.totals['steps']:,} steps", f"2.5× that of {RELEASED}", measured, theirs >= 2.5 * ours
    )
    before, after = (as_a_trainer_sees(out, built.dataset.episodes()[0]) for out in ("before", "after"))
    target("Its pictures' PSNR", "no lower", f"{after[0]:.1f} dB against {before[0]:.1f}", after[0] >= before[0])
    target("Reaching one at random", "no slower", f"{after[1]:.1f} ms against {before[1]:.1f}", after[1] <= before[1])
    sizes = [sum(path.stat().st_size for path in Path(out).rglob("*.mp4")) / 1e6 for out in ("after", "before")]
    row("Its videos", "", "{:.0f} MB against {:.0f}".format(*sizes), "")
    writer = by_lerobot("write", built.path / "raw_episodes")
    target("The same against LeRobot's writer", "ahead", f"{writer / ours:.1f}×", writer > ours)
    add_runs("packed", [0, 1, 0, 1], fps=30, pictures="video")
    packed = measure(CORRNB, "export", "--dataset", "packed").wall
    target("The same from `pictures = video`", "quicker", f"{ours / packed:.1f}×", packed < ours)


def one_more_run():
    add_runs("fifty", [0] * 5)
    few = measure(CORRNB, "export", "--dataset", "fifty", "--out", "few").wall
    add_runs("fifty", [0] * 45)
    first = measure(CORRNB, "export", "--dataset", "fifty", watch=True)
    add_runs("fifty", [1])
    again = measure(CORRNB, "export", "--dataset", "fifty").wall
    measured = f"{again / first.wall:.0%} ({again:.1f} s of {first.wall:.1f} s)"
    target("An export after one more run, among 50", "under 10% of the first", measured, again < first.wall / 10)
    target("Exporting 50 runs against 5", "at most 11× the time", f"{first.wall / few:.1f}×", first.wall <= 11 * few)
    target("Peak memory of an export's worker", "under 500 MB", f"{first.memory:.0f} MB", first.memory < 500)


def published(count):
    """The kit's published episode, with its two cameras, `count` times over."""
    (source,) = (KIT / "real/lerobot").iterdir()
    root = Path(f"theirs{count}")
    shutil.copytree(source, root, ignore=shutil.ignore_patterns("masks"))
    table = pq.read_table(next(source.glob("data/*/*")))
    rows = len(table)
    for number in range(count):
        for name, values in (("episode_index", [number] * rows), ("index", number * rows + np.arange(rows))):
            table = table.set_column(table.column_names.index(name), name, pa.array(values))
        pq.write_table(table, root / f"data/chunk-000/episode_{number:06d}.parquet")
        for video in source.rglob("*.mp4"):
            shutil.copyfile(video, root / video.relative_to(source).with_stem(f"episode_{number:06d}"))
    listed = json.loads((source / "meta/episodes.jsonl").read_text())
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


def check_and_clean():
    few, many = (measure(CORRNB, "check", "--from", published(n), "--no-report", watch=True) for n in (2, 20))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        floor = seconds(lambda: list(pool.map(decode, Path("theirs20").rglob("*.mp4"))))
    measured = f"{many.wall / floor:.2f}× ({many.wall:.1f} s)"
    target("`check` of 20 episodes with two cameras", "within 1.3× of decoding", measured, many.wall <= 1.3 * floor)
    growth = many.wall / few.wall
    target("Those against 2", "at most 11× the time", f"{growth:.1f}×", growth <= 11)
    target("Peak memory of a check's worker", "under 500 MB", f"{many.memory:.0f} MB", many.memory < 500)

    commands = [CORRNB, "check", "--from", published(4), "--tables-only"], [DOCTOR, "check", "theirs4"]
    ours, theirs = (min(measure(*words).wall for _ in range(3)) for words in commands)
    target(
        "`check --tables-only` of 4",
        "no slower than lerobot-doctor",
        f"{ours:.2f} s against {theirs:.2f}",
        ours <= theirs,
    )

    options = {"trim": "none", "report": False, "progress": False}
    corrnb.clean("theirs20", "v3", format="lerobot-v3", **options)
    for version, source in (("v2.1", "theirs20"), ("v3.0", "v3")):
        checked = corrnb.check(source, drop=[3, 7], **options).dataset
        ours = min(seconds(write_clean, checked, f"{source}-clean{n}", None, Settings(), False) for n in range(3))
        copy = min(seconds(shutil.copytree, source, f"{source}-copy{n}") for n in range(3))
        measured = f"{ours / copy:.1f}× ({ours:.2f} s)"
        target(
            f"`clean` that drops 2 of 20, {version}, beyond the check",
            "within 3× of a copy",
            measured,
            ours <= 3 * copy,
        )
    corrnb.clean("theirs4", "four-v3", format="lerobot-v3", **options)
    ours = measure(CORRNB, "clean", "--from", "four-v3", "--trim", "none", "--drop", "1", "--no-report").wall
    theirs = by_lerobot("delete", Path("four-v3").absolute())
    target(
        "`clean` that drops 1 of 4, with its check, against `delete_episodes`",
        "ahead",
        f"{theirs / ours:.0f}×",
        theirs > ours,
    )


def recorder():
    """A second's pictures at a time, 30 a second, as a camera gives them."""
    with av.open(KIT / "real/runs/pi05_so101_cube_0/recording/top.mp4") as video:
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
    measured = f"{call / copy:.1f}× ({1000 * call:.1f} ms; {dropped} of 300 dropped)"
    target("`Recorder.frame` at 1080p, median", "within 3× of copying the picture", measured, call <= 3 * copy)


if __name__ == "__main__":
    heading("Case", "Target", "Measured", "")
    with tempfile.TemporaryDirectory() as tmp:
        os.chdir(tmp)
        for part in (first_export, one_more_run, check_and_clean, recorder):
            part()
