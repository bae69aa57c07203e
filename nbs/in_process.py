"""How the tests and the notebooks do their jobs.

Starting a worker costs ten times what a small example's jobs do. This stand-in does them in the caller's process, one
at a time. Jobs and results still go through pickle, so one that could not travel fails here too.
"""

import atexit
import gc
import os
import pickle
import threading
from collections.abc import Callable
from typing import Any

from corrnb.workers import local

_ONE_AT_A_TIME = threading.Lock()


class InProcess(local.Worker):
    """A worker that cannot be killed, so stopping it waits for its job."""

    def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        sent = pickle.dumps((function, item))
        with _ONE_AT_A_TIME, self.lock:
            result = local.Crash("stopped") if self.stopped else local.attempt(*pickle.loads(sent))
        return pickle.loads(pickle.dumps(result))


def economise() -> None:
    """Spare this process two costs that buy a test nothing. Call it before the large libraries are imported."""
    # Every core has tests of its own, so the libraries' further threads would only spin.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    # A quarter of an import goes to searching its new objects for garbage, again and again, and once more at the end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def for_notebooks(cells: object) -> None:
    """nbdev's `test_setup`."""
    economise()
    local.Worker = InProcess  # type: ignore[misc]
