"""The jobs of the tests and of the notebooks' examples are done without starting a worker."""

import pickle
import threading

from corrnb.workers import local


class WorkerInThisProcess:
    """Starting a worker costs ten times what a test's jobs do. Jobs and results still go through pickle."""

    stopped = False
    one_at_a_time = threading.Lock()

    def call(self, function, item):
        with self.one_at_a_time:
            if self.stopped:
                return local.Crash("stopped")
            return pickle.loads(pickle.dumps(local.attempt(*pickle.loads(pickle.dumps((function, item))))))

    def stop(self):
        self.stopped = True
        with self.one_at_a_time:  # A thread cannot be killed, so its job is waited for.
            pass


def for_notebooks(cells):
    """nbdev's `test_setup`. The processes that run the notebooks are forked after it."""
    local.Worker = WorkerInThisProcess
