"""A full disk, a read-only or vanishing drive, Ctrl-C, a crashing worker and a run that is still being recorded."""

import ctypes
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import threading

import psutil
import pytest
from building.survival import BUILD, all_whole, contents, gone, staging, start, wait_for
from lerobot_data import write_lerobot
from support import ROOT, codes, command, edit, snapshot, write_run

from corrnb.cli.main import main

SLOW = [*BUILD, "--force", "--set", "image_side=1400"]  # Long enough to be disturbed midway.


def refused(process):
    message = process.communicate()[1]
    assert process.returncode == 2 and "Traceback" not in message
    return message


def finishes_as_if_undisturbed(project, expected):
    assert all_whole(project.dataset)
    assert main(BUILD) == 0 and contents(project.dataset) == expected


@pytest.fixture
def expected(built):
    assert main(BUILD) == 0
    return contents(built.dataset)


@pytest.fixture
def drive(built, expected):
    """The datasets on a small drive of their own. Calling it remounts the drive with other options."""
    folder = built.dataset.parent
    kept = folder.rename(built.path / "kept")
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("mounting a drive needs root on Linux")
    shutil.copytree(kept, folder, dirs_exist_ok=True)
    yield lambda options: subprocess.run(["mount", "-o", f"remount,{options}", folder], check=True)
    subprocess.run(["umount", "-l", folder], check=True)


def test_a_full_disk(built, expected, drive):
    before = snapshot(built.episodes), (built.dataset / "index.json").read_bytes()
    assert "No space left" in refused(start(built, *SLOW))
    assert (snapshot(built.episodes), (built.dataset / "index.json").read_bytes()) == before
    finishes_as_if_undisturbed(built, expected)


@pytest.mark.parametrize("words", ["export --dataset mine", "clean --from theirs --data-root other --no-report"])
def test_a_full_disk_leaves_the_earlier_export(built, drive, words):
    write_lerobot(built.path / "theirs", cameras=["front"])
    out = built.dataset.parent / "out"
    words = [*words.split(), "--out", str(out)]
    assert main(words) == 0
    (out.parent / "filler").write_bytes(bytes(shutil.disk_usage(out).free - 2**15))
    before = snapshot(out.parent)
    assert "No space left" in refused(start(built, *words, "--format", "lerobot-v3"))
    assert snapshot(out.parent) == before


def test_a_read_only_drive(built, expected, drive):
    drive("ro")
    assert "Read-only" in refused(start(built, *SLOW))
    drive("rw")
    finishes_as_if_undisturbed(built, expected)


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_write_that_fails_halfway(built, expected, force):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert "too large" in refused(start(built, *BUILD, *force, preexec_fn=limit))
    finishes_as_if_undisturbed(built, expected)


@pytest.mark.parametrize("folder", ["outputs", "outputs/runs"])
def test_a_drive_that_vanishes(built, expected, folder):
    process = start(built, *SLOW)
    wait_for(lambda: staging(built))
    away = (built.path / folder).rename(built.path / "away")
    assert "plugged in" in refused(process) and not (built.path / folder).exists()
    away.rename(built.path / folder)
    finishes_as_if_undisturbed(built, expected)


def test_ctrl_c_stops_the_workers(built, expected):
    process = start(built, *SLOW, process_group=0, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: staging(built))
    workers = psutil.Process(process.pid).children()
    for worker in workers:
        worker.suspend()  # So that only being killed can end them.
    os.killpg(process.pid, signal.SIGINT)
    message = process.communicate()[1]
    assert process.returncode == 130 and "Interrupted" in message and "Traceback" not in message
    assert workers and gone(workers)
    finishes_as_if_undisturbed(built, expected)


def test_a_second_build_at_once_is_refused(built):
    first = start(built, *SLOW)
    wait_for(lambda: staging(built))
    first.send_signal(signal.SIGSTOP)
    assert "already writing" in refused(start(built, *BUILD))
    first.send_signal(signal.SIGCONT)
    assert first.wait() == 0


def disturbed_build(project, disturb):
    """A first build with one worker, whose first run is disturbed while its pictures are being written."""
    shutil.rmtree(project.dataset)
    thread = threading.Thread(target=lambda: wait_for(lambda: staging(project)) and disturb())
    thread.start()
    index = project.build(workers=1, image_side=1400).index
    thread.join()
    assert index["pi05_b"]["used"] and not index["pi05_a"]["used"]
    return index["pi05_a"]["reason"]


def test_a_worker_that_crashes_costs_only_its_run(built, real_workers):
    def crash():
        (worker,) = (child for child in psutil.Process().children() if "serve()" in " ".join(child.cmdline()))
        worker.send_signal(signal.SIGSEGV)

    assert disturbed_build(built, crash).startswith("internal_error (corrnb failed while building")
    assert built.build(image_side=1400).done == {"pi05_a": "built", "pi05_b": "unchanged"}


def test_a_run_that_is_still_being_written_waits_for_the_next_build(built):
    assert "changed while" in disturbed_build(built, lambda: edit(built.a / "log.jsonl", "\n", "\n\n"))
    assert built.row()["used"]


def test_runs_past_the_limits_are_refused_under_a_cap_on_memory(built):
    for name in ("years", "huge", "pixels"):
        write_run(built.runs, f"pi05_{name}", seconds=4)
    edit(built.runs / "pi05_years/recording/states.csv", "1800000000.0000,actual", "0,actual")
    edit(built.runs / "pi05_years/recording/top_frame_log.csv", "1800000000.0000", "0")
    os.truncate(built.runs / "pi05_huge/log.jsonl", 10 * 2**30)
    video = built.runs / "pi05_pixels/recording/top.mp4"
    video.write_bytes(write_run(built.path, seconds=0, size=(8000, 4608)).joinpath("recording/top.mp4").read_bytes())
    done = command(
        "corrnb", *BUILD, cwd=built.path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9,) * 2)
    )
    assert done.returncode == 0 and "2 episodes from 5 runs" in done.stdout
    for cause in ("6 hours at most", "limit of 256 MB", "limit of 35,389,440 pixels"):
        assert cause in done.stdout


def as_an_ordinary_user():
    """Root may read anything, so it gives that up, for this process and all that it starts."""
    for capability in (1, 2) if os.geteuid() == 0 else ():  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH.
        assert ctypes.CDLL(None).prctl(24, capability, 0, 0, 0) == 0  # PR_CAPBSET_DROP.


@pytest.mark.parametrize("part", ["", "recording", "recording/states.csv", "recording/top.mp4", "log.jsonl"])
def test_a_run_that_may_not_be_read_stops_no_other(built, part):
    closed = [run / part for run in (built.a, write_run(built.runs, "pi05_new", seconds=9))]
    for path in closed:
        path.chmod(0)
    done = command("corrnb", *BUILD, cwd=built.path, preexec_fn=as_an_ordinary_user)
    for path in closed:
        path.chmod(0o755)
    index = json.loads((built.dataset / "index.json").read_text())
    assert done.returncode == 0 and index["pi05_b"]["used"] and codes(index["pi05_a"])["source_lost"] == "warn"
    assert re.match(r"unreadable:.*Permission denied.*permissions", index["pi05_new"]["reason"])
    assert built.build().totals["episodes"] == 3 and not built.withdrawn.exists()


SLIP = """
import corrnb.checks.motion as motion
real = motion.seam_jump
motion.seam_jump = lambda timeline, settings: 1 / 0 if len(timeline.seams) else real(timeline, settings)
"""


@pytest.mark.parametrize("way", ["corrnb", "papermill"])
def test_an_error_of_ours_is_called_ours_and_costs_no_episode(built, way):
    in_process = "import nbs.in_process; nbs.in_process.for_notebooks([])"  # One way with real workers is enough.
    (built.path / "sitecustomize.py").write_text(SLIP if way == "corrnb" else SLIP + in_process)
    paths = os.pathsep.join([str(built.path), str(ROOT)])
    words = [*BUILD, "--force"] if way == "corrnb" else [ROOT / "nbs/build.ipynb", "-y", "{dataset: mine, force: true}"]
    before = snapshot(built.episodes)
    done = command(way, *words, cwd=built.path, env={**os.environ, "PYTHONPATH": paths})
    assert done.returncode == 70 and "no fault of your files" in done.stdout and "unreadable" not in done.stdout
    for text in (done.stdout, (built.dataset / "errors.log").read_text()):
        assert "Traceback" in text and "ZeroDivisionError" in text
    row = json.loads((built.dataset / "index.json").read_text())["pi05_a"]
    assert "internal_error" in codes(row) and "source_lost" not in codes(row) and snapshot(built.episodes) == before
    assert built.build().status == 0 and not (built.dataset / "errors.log").exists()
