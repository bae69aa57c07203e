"""Starts the tests' commands and kernels as forks of one process that has loaded the libraries.

Loading them takes longer than most commands do. A program that is started as usual hands its arguments, its folder, its
environment and its three streams to that process, passes on its signals, and ends with the fork's status. One that a
test has given other limits, rights or library settings starts afresh, since a fork would not have them. So does every
command that is not started by `support.command`, so that a test which stops a command has the real process in hand.
"""

import atexit
import fcntl
import gc
import importlib
import marshal
import os
import runpy
import signal
import socket
import sys
import threading
from contextlib import suppress

ADDRESS = "CORRNB_WARM"
WAITED_FOR = {"CORRNB_WARM_COMMANDS": "corrnb papermill"}  # What `support.command` adds to the environment.
READ_AT_IMPORT = ("PYTHON", "HF_", "TRANSFORMERS_", "OMP_", "MPL", "LANG", "LC_", "HOME", "XDG_", "TMPDIR")
# papermill's plug-in and ipykernel.kernelapp are not among them. They read how they were started as they are imported.
LIBRARIES = (
    *("ipykernel.ipkernel", "nbclient", "requests", "pyarrow.fs", "pyarrow.acero", "pandas", "portalocker", "chardet"),
    *("matplotlib.backends.backend_agg", "pydantic.type_adapter", "corrnb.building.one_run", "corrnb.report.report"),
    *("corrnb.export.cleaning", "corrnb.export.exporting", "corrnb.vqa.audit", "corrnb.probe.run"),
    *("transformers.models.auto.processing_auto", "transformers.image_processing_backends"),
)


def _circumstances():
    """What a process cannot take over from another."""
    with open("/proc/self/status") as status, open("/proc/self/limits") as limits:  # noqa: PTH123
        rights = [line for line in status if line.startswith("CapEff")] + limits.readlines()
    return rights, sorted(item for item in os.environ.items() if item[0].startswith(READ_AT_IMPORT))


def hand_over():
    """End as a fork does that runs this program. Returns if there is none to be had."""
    words = sys.orig_argv[1:]
    words = words[words.index("-m") + 1 :] if "-m" in words[:2] else words
    programs = ["ipykernel_launcher", *os.environ.get(*WAITED_FOR, "").split()]
    if not os.environ.get(ADDRESS) or not words or words[0].rpartition("/")[2] not in programs:
        return
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as line:
        line.connect(os.environ[ADDRESS])
        request = words, sys.orig_argv, os.getcwd(), dict(os.environ), _circumstances()  # noqa: PTH109
        socket.send_fds(line, [marshal.dumps(request)], [0, 1, 2])
        if not (fork := line.recv(99)):
            return
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: os.kill(int(fork), number))
        status = int(line.recv(99))
    if status < 0:
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)


def _report(line, fork):
    with line, suppress(OSError):
        line.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))


def _become(line, streams, words, original, folder, environment):
    """Turn this fork into the program that was asked for. It is killed if the one that asked is."""
    fcntl.fcntl(line, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(line, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(line, fcntl.F_SETFL, os.O_ASYNC)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdout.reconfigure(line_buffering=os.isatty(1))
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[:], sys.orig_argv[:] = words, original


def _run(program):
    """Run a script or a module, and return its exit status."""
    try:
        if "/" in program:
            runpy.run_path(program, run_name="__main__")
        else:
            sys.path[0] = ""
            runpy.run_module(program, run_name="__main__", alter_sys=True)
    except SystemExit as ending:
        return ending.code or 0
    return 0


def serve(listener):
    """Fork for each program that asks. Only the forks return."""
    own = _circumstances()
    while True:
        line, _ = listener.accept()
        message, streams, *_ = socket.recv_fds(line, 2**17, 3)
        *request, circumstances = marshal.loads(message)
        if circumstances == own:
            for name in LIBRARIES:
                importlib.import_module(name)
            gc.freeze()
            if not (fork := os.fork()):
                return _become(line, streams, *request)
            line.sendall(b"%d" % fork)
            threading.Thread(target=_report, args=(line, fork), daemon=True).start()
        else:
            line.close()
        for stream in streams:
            os.close(stream)


def start(environment):
    """Start that process for programs with this environment, and for as long as this process lives."""
    import subprocess
    import tempfile

    folder = tempfile.TemporaryDirectory(prefix="corrnb-warm-", dir="/tmp")  # A socket's path must be short.
    atexit.register(folder.cleanup)
    os.environ[ADDRESS] = f"{folder.name}/socket"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(os.environ[ADDRESS])
        listener.listen()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        words = [sys.executable, __file__, str(listener.fileno())]
        atexit.register(subprocess.Popen(words, env=environment, pass_fds=[listener.fileno()], **streams).kill)


if __name__ == "__main__":
    import ctypes

    ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG, for tests that are killed.
    status = 1
    # This runs last, and spares a fork the taking apart of every library.
    atexit.register(lambda: (sys.stdout.flush(), os._exit(status)))
    serve(socket.socket(fileno=int(sys.argv[1])))
    status = _run(sys.argv[0])
