"""Stops a command's first run before a rename, runs it again, and prints what came of that.

Usage: first_run.py "MOMENTS WORD..."... in the project's folder. Each run is a fork, so the libraries load once.
"""

import errno
import importlib
import itertools
import json
import os
import shutil
import signal
import sys
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import snapshot

from corrnb.cli.main import main
from corrnb.workers import local
from corrnb.workers.in_process import InProcess

WAYS = ("kill", "interrupt", "full disk")
HERE, COUNT = Path.cwd(), Path.cwd().with_name("renames")
IGNORED = ("dataset.json", ".partial")  # What changed since the previous build, and the hidden half of a write.


def stop(way):
    if way == "full disk":
        raise OSError(errno.ENOSPC, "No space left on device")
    signal.pthread_kill(threading.main_thread().ident, signal.SIGKILL if way == "kill" else signal.SIGINT)


def run(words, way=None, moment=-1):
    """The exit status of the command, which is stopped before the rename that `moment` counts."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    renames = itertools.count()
    sys.addaudithook(lambda event, _: stop(way) if event == "os.rename" and next(renames) == moment else None)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    status = main(words)
    COUNT.write_text(str(next(renames)))
    os._exit(status)


def result():
    return {name: digest for name, digest in snapshot(HERE).items() if not name.endswith(IGNORED)}


def clear(keep):
    for path in set(HERE.iterdir()) - keep:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def attempts(most, *words):
    before = set(HERE.iterdir())
    assert run(words) == 0
    expected, renames = result(), int(COUNT.read_text())
    moments = sorted({round(at * (renames - 1) / (int(most) - 1)) for at in range(int(most))})
    for moment, way in itertools.product(moments, WAYS) if int(most) > 20 else zip(moments, itertools.cycle(WAYS)):
        clear(before)
        stopped, again = run(words, way, moment), run(words)
        differing = sorted({name for name, _ in result().items() ^ expected.items()})
        yield {"moment": moment, "way": way, "stopped": stopped, "again": again, "differing": differing}
    clear(before)


signal.signal(signal.SIGINT, signal.default_int_handler)
local.Worker = InProcess
for module in ("api", "building.one_run", "export.cleaning", "export.importing", "export.exporting", "vqa.make"):
    importlib.import_module(f"corrnb.{module}")
for module in ("pandas", "portalocker", "pyarrow.acero", "corrnb.simulation.demo"):
    importlib.import_module(module)
print(json.dumps({line.split()[1]: list(attempts(*line.split())) for line in sys.argv[1:]}))
