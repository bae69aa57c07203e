"""Runs a command in a process of its own, and stops it before one of its renames.

The processes are forks of one that has loaded the libraries, so each starts at once.
"""

import errno
import itertools
import multiprocessing
import os
import signal
import sys
import threading

from corrnb.cli.main import main
from corrnb.dataset import store
from corrnb.workers import local
from nbs.in_process import InProcess

STATUS = {"kill": -9, "interrupt": 130, "full disk": 2}
_LOADED = ("cli.main", "building.one_run", "export.cleaning", "export.importing", "export.exporting", "vqa.make")
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["pytest", "pandas", "portalocker", "pyarrow.acero", "corrnb.api", *(f"corrnb.{name}" for name in _LOADED)]
)


def _run(words, way, moment, in_workers, renames):
    counter = itertools.count()

    def count(event, _):
        if event == "os.rename" and (in_workers or threading.current_thread() is threading.main_thread()):
            renames.value = next(counter) + 1
            if renames.value == moment + 1 and way == "full disk":
                raise OSError(errno.ENOSPC, "No space left on device")
            if renames.value == moment + 1:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGKILL if way == "kill" else signal.SIGINT)

    local.Worker = InProcess
    store.swap = lambda a, b: False  # As on exFAT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.addaudithook(count)
    os._exit(main(words))


def stopped(words, moment=-1, way="kill", in_workers=False):
    """The exit status of a command that is stopped at the rename which `moment` counts, and the renames it reached."""
    renames = _FORKS.RawValue("i", 0)
    process = _FORKS.Process(target=_run, args=(words, way, moment, in_workers, renames), daemon=True)
    process.start()
    process.join(300)
    return process.exitcode, renames.value
