"""Timing a command, and printing the rows of a table."""

import compileall
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

import corrnb

CORRNB = Path(sys.executable).with_name("corrnb")
compileall.compile_dir(Path(corrnb.__file__).parent, quiet=1)  # As an install does, and as other libraries are.


@dataclass
class Cost:
    wall: float
    memory: float  # The peak of the largest worker, in MB.
    cpu: float


def measure(*words, watch=False, **options):
    """Run a command. With `watch`, its workers' memory is sampled too."""
    os.sync()  # So that no command pays for the writes of the one before.
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    began = time.perf_counter()
    peak = 0
    process = subprocess.Popen(list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    while watch and process.poll() is None:
        with suppress(psutil.Error):
            peak = max([peak, *(child.memory_info().rss for child in psutil.Process(process.pid).children())])
        time.sleep(0.1)
    assert process.wait() == 0, words
    wall = time.perf_counter() - began
    now = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(wall, peak / 1e6, now.ru_utime + now.ru_stime - used.ru_utime - used.ru_stime)


def seconds(function, *arguments, **keywords):
    """The time of one call in this process."""
    os.sync()
    began = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - began


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
