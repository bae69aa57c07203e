"""A full disk, a read-only or vanishing drive, Ctrl-C, a crashing worker and a run that is still being recorded."""

import os
import resource
import shutil
import signal
import subprocess
import threading

import psutil
import pytest
from building.survival import BUILD, all_whole, contents, gone, staging, start, wait_for
from support import command, edit, snapshot, write_run

from corrnb.cli.main import main

SLOW = [*BUILD, "--force", "--set", "image_side=2000"]  # Long enough to be disturbed midway.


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
    index = project.build(workers=1, image_side=2000).index
    thread.join()
    assert index["pi05_b"]["used"] and not index["pi05_a"]["used"]
    return index["pi05_a"]["reason"]


def test_a_worker_that_crashes_costs_only_its_run(built):
    def crash():
        (worker,) = (child for child in psutil.Process().children() if "serve()" in " ".join(child.cmdline()))
        worker.send_signal(signal.SIGSEGV)

    assert disturbed_build(built, crash).startswith("unreadable:top.mp4 (building the run crashed")
    assert built.build(image_side=2000).done == {"pi05_a": "built", "pi05_b": "unchanged"}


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
