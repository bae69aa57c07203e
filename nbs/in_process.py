"""How the tests and the notebooks do their jobs.

Starting a worker costs ten times what a small example's jobs do. This stand-in does them in the caller's process, one
at a time. Jobs and results still go through pickle, so one that could not travel fails here too.
"""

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


def for_notebooks(cells: object) -> None:
    """nbdev's `test_setup`."""
    local.Worker = InProcess  # type: ignore[misc]
