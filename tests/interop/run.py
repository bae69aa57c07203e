"""`make interop`: LeRobot's own loaders read our exports, and we import and clean what LeRobot writes."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import corrnb
from corrnb.export import export_dataset, import_lerobot
from corrnb.simulation.demo import write_demo

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
from lerobot_data import write_lerobot  # noqa: E402
from lerobot_faults import FAULTS, WRIST  # noqa: E402
from support import KIT, ROOT, barcode, barcoded, command, write_run  # noqa: E402

BACKENDS = {"lerobot-v2.1": ["pyav"], "lerobot-v3": ["torchcodec", "pyav"]}


def in_lerobot(format, script, *arguments):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path.cwd() / format), "OMP_NUM_THREADS": "1"}
    words = [ROOT / f".venv-{format}/bin/python", HERE / script, *arguments]
    done = subprocess.run(words, env=os.environ | offline, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr[-4000:]}\nFailed: {shlex.join(map(str, words))}")
    print(done.stdout, end="", flush=True)


def build(name, runs, **settings):
    corrnb.build(name, runs_root=runs, report=False, progress=False, **settings)


def write_long_runs(root):
    """One run too long for a v2.1 episode, and enough short ones to overflow a v3.0 video. No two frames are alike."""
    for number, seconds in enumerate([2060] + [104] * 10):
        first = 20_000 + 2000 * number if number else 0

        def picture(position, size, pose, first=first):
            return barcoded(first + position, size, pose)

        stages = [(0, "model"), (seconds - 20, "correct"), (seconds - 10, "model")]
        write_run(root, f"pi05_{number:02d}", seconds=seconds, camera_fps=10, stages=stages, picture=picture)


def check_export(format, name, dataset, options):
    export = export_dataset(dataset, Path(format, name), format=format, progress=False, **options).path
    for backend in BACKENDS[format][: None if name == "split" else 1]:
        in_lerobot(format, "load.py", export, "outputs/datasets", backend)


def import_and_build(source):
    result = import_lerobot(source, progress=False)
    built = command(*shlex.split(result.command), cwd=Path.cwd())
    assert not result.problems and built.returncode == 0, (result, built)
    episodes = corrnb.open_dataset(result.path.name).episodes()
    assert [episode.stem for episode in episodes] == result.runs
    return episodes


def check_recorded(pictures):
    in_lerobot("lerobot-v3", "record.py", pictures, pictures)
    for number, episode in enumerate(import_and_build(pictures)):
        steps, state = np.arange(0, 150, 3), episode.arrays()["state"]
        assert np.allclose(
            state[:, :6], np.degrees(1.5 * np.sin(steps[:, None] / 30 + number + np.arange(6))), atol=1e-3
        )
        assert np.array_equal(state[:, 6], steps >= 90)
        assert episode.meta["step_modes"] == ["correct" if 30 <= step < 60 else "model" for step in steps]
        assert [barcode(episode.frame(at)) for at in range(50)] == (151 * number + steps).tolist()
        assert (episode.meta["task"], episode.meta["human_verdict"]) == (f"task {number % 2}", None)
    print(f"A v3.0 dataset that LeRobot wrote, with {pictures} features, imports and builds; every step agrees.")


def check_cleaned(name, arms):
    in_lerobot("lerobot-v3", "record.py", name, "video", arms)
    # One episode is copied, one is trimmed and one is dropped.
    cleaned = corrnb.clean(name, f"{name}-clean", drop=[2], report=False, progress=False)
    assert cleaned.status == 0 and cleaned.copy.trimmed and cleaned.copy.copied == cleaned.copy.encoded == 2, cleaned
    in_lerobot("lerobot-v3", "cleaned.py", name, cleaned.copy.path)
    older = corrnb.clean(name, f"{name}-older", format="lerobot-v2.1", report=False, progress=False)
    in_lerobot("lerobot-v2.1", "mended.py", older.copy.path)


def check_annotated():
    in_lerobot("lerobot-v3", "record.py", "annotated", "video", "1")
    in_lerobot("lerobot-v3", "annotated.py", "annotated")
    copy = corrnb.clean("annotated", "annotated-clean", drop=[0], report=False, progress=False).copy
    in_lerobot("lerobot-v3", "annotated.py", "annotated", copy.path)
    export = export_dataset(copy.path, "annotated-openpi", horizon=30, delta_actions=True, progress=False)
    assert (export.steps, export.delta_actions) == (copy.steps, True)


def check_mended():
    """Each fault that a clean copy mends, and each dataset of the kit that has an episode left, in both formats."""
    sources = sorted((KIT / "faults/lerobot").glob("*"))
    for name, (version, spoil, _) in FAULTS.items():
        sources.append(write_lerobot(Path("faulty", name), version))
        spoil(sources[-1])
    sources.append(write_lerobot("faulty/camera_absent", "v3.0"))
    shutil.rmtree(sources[-1] / "videos" / WRIST)
    sources = [one for one in sources if corrnb.check(one, report=False, progress=False).totals["episodes"]]
    for format in BACKENDS:
        places = {source: Path(f"mended-{format}", source.name) for source in sources}
        for source, out in places.items():
            corrnb.clean(source, out, format=format, report=False, progress=False)
        in_lerobot(format, "mended.py", *places.values())


def check_rounds():
    for format in BACKENDS:
        export = export_dataset("small", f"{format}-experience", format=format, advantage_in_task=True, progress=False)
        in_lerobot(format, "experience.py", export.path)
    merged = export_dataset(["small", "shown"], "merged", format="lerobot-v3", progress=False)
    in_lerobot("lerobot-v3", "train.py", merged.path)


def main():
    check_annotated()
    write_demo(Path("demo_runs"), 12, 0)
    build("demo", "demo_runs")
    build("small", "demo_runs", image_side=160)
    write_run("shown_runs", size=(160, 120))
    build("shown", "shown_runs", image_side=160)
    write_long_runs("long_runs")
    build("long", "long_runs", image_side=96)
    cases = {
        "long": ("long", {}),
        "demo": ("demo", {}),
        "split": ("small", {"split_at_seams": "all", "demos": "shown"}),
    }
    if KIT.is_dir():
        build("real", KIT / "real/runs")
        cases["real"] = ("real", {"size": "640x480"})
        (episode,) = import_and_build(KIT / "real/lerobot")
        assert episode.meta["state_dim"] == 6 and episode.meta["assumed"] == ["outcome", "stage"]
        print(f"The kit's published dataset imports and builds: {episode.meta['steps']} steps.")
    else:
        print(f"Skipped: the real recordings and the published dataset, as {KIT} is absent.")
    with ThreadPoolExecutor(2) as pool:
        checks = [pool.submit(check_export, format, name, *case) for name, case in cases.items() for format in BACKENDS]
        checks += [pool.submit(check_recorded, pictures) for pictures in ("video", "image")]
        checks += [pool.submit(check_cleaned, *case) for case in (("two_cameras", "1"), ("two_arms", "2"))]
        checks += [pool.submit(check_rounds), pool.submit(check_mended)]
        for check in checks:
            check.result()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
