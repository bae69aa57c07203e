"""What the tests of interrupted work share."""

import json
import os
import subprocess
import time

import psutil
from support import BIN, WITH_WORKERS, snapshot

from corrnb.dataset.reader import Dataset

BUILD = ["build", "--dataset", "mine", "--no-report"]


def start(project, *words, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    options.setdefault("env", os.environ | WITH_WORKERS)
    return subprocess.Popen([BIN / "corrnb", *map(str, words)], cwd=project.path, text=True, **pipes, **options)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)  # Any more often, and looking would take a core from the work.
    return found


def staging(project):
    """Whether a worker is writing pictures."""
    try:
        return any(project.dataset.glob(".building/*/frames/*.jpg"))
    except FileNotFoundError:
        return False


def gone(processes):
    try:
        return all(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE for process in processes)
    except psutil.NoSuchProcess:
        return False


def contents(dataset):
    """Everything in a dataset, hidden files too, but for its account of what changed since the previous build."""
    info = json.loads((dataset / "dataset.json").read_text())
    return snapshot(dataset, skip=["dataset.json"]), {**info, "changes": None}


def all_whole(dataset):
    folders = list(dataset.glob("raw_episodes/*"))
    return all(Dataset(dataset).episode(folder.name).whole() for folder in folders)
