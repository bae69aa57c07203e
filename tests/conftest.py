import compileall
import ctypes
import gc
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from in_process import warm
from support import REWIND, WITH_WORKERS, write_run

import corrnb
from corrnb.workers import local
from nbs.in_process import InProcess, economise

economise()
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# Without its bytecode, every command that a test starts would compile corrnb first.
compileall.compile_dir(Path(corrnb.__file__).parent, quiet=1)

# The tests write and flush many small files, which is far quicker in memory.
if Path("/dev/shm").is_dir() and shutil.disk_usage("/dev/shm").free > 8 * 2**30:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

if sys.platform == "linux":
    # Run as root, Chromium gives threads real-time priority. On two cores they can then starve each other for good.
    ctypes.CDLL(None).prctl(24, 23, 0, 0, 0)  # PR_CAPBSET_DROP, CAP_SYS_NICE: no child process may raise its priority.

IN_PROCESS = os.pathsep.join([str(Path(warm.__file__).parent), WITH_WORKERS["PYTHONPATH"]])
if sys.platform == "linux" and warm.ADDRESS not in os.environ:  # xdist's workers share that of their parent.
    warm.start(os.environ | {"PYTHONPATH": IN_PROCESS})

# Each core takes the next file when it is free. These take longest or mostly wait, so they go first, while mypy and the
# notebooks can use what they leave, and no core is idle at the end.
SLOWEST = (
    "audit/test_printed_commands.py",
    "explorer/test_browser.py",
    "probe/test_hub.py",
    "collect/test_drivers.py",
    "building/test_kills.py",
    "collect/test_commands.py",
    "export/test_clean.py",
    "commands/test_commands.py",
    "building/test_faults.py",
    "probe/test_ways_in.py",
    "vqa/test_models.py",
    "vqa/test_audit.py",
    "collect/test_proof.py",
    "explorer/test_session.py",
    "building/test_identity.py",
    "audit/test_report.py",
    "building/test_cluster.py",
    "vqa/test_dataset.py",
    "probe/test_figures.py",
    "vqa/test_encode.py",
    "vqa/test_make.py",
)


def pytest_collection_modifyitems(items):
    places = {Path(__file__).parent / name: place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: places.get(item.path, len(places)))
    gc.freeze()  # The libraries are loaded by now, and need not be searched for garbage again.


@pytest.fixture(scope="session", autouse=True)
def _real_worker():
    """Starting a worker costs ten times what a test's jobs do, so by default none is started."""
    real = local.Worker
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local, "Worker", InProcess)
        patch.setenv("PYTHONPATH", IN_PROCESS)
        yield real


@pytest.fixture
def real_workers(monkeypatch, _real_worker):
    """Jobs run in processes of their own, as they do for users."""
    monkeypatch.setenv("PYTHONPATH", WITH_WORKERS["PYTHONPATH"])
    monkeypatch.setattr(local, "Worker", _real_worker)


class Project:
    """A user's folder, with runs under outputs/ and one dataset called `mine`."""

    def __init__(self, path):
        self.path, self.runs, self.dataset = path, path / "outputs/runs/pi05_policy", path / "outputs/datasets/mine"
        self.episodes, self.withdrawn = self.dataset / "raw_episodes", self.dataset / "withdrawn"
        self.a, self.b = self.runs / "pi05_a", self.runs / "pi05_b"

    def build(self, **options):
        return corrnb.build(
            "mine", **{"data_root": self.path / "outputs", "report": False, "image_side": 96, **options}
        )

    def row(self, stem="pi05_a", **options):
        return self.build(**options).index[stem]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project, which is also the working folder."""
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


@pytest.fixture(scope="session")
def _built_once(tmp_path_factory):
    made = Project(tmp_path_factory.mktemp("built"))
    (made.path / "settings.ini").write_text("[corrnb]\nimage_side = 96\n")
    write_run(made.runs, "pi05_a", **REWIND)
    write_run(made.runs, "pi05_b", seconds=11)
    made.build(settings=made.path / "settings.ini")
    return made.path


@pytest.fixture
def built(project, _built_once):
    """A project whose two runs are built: pi05_a, with a rewind and a correction, and the plain pi05_b."""
    shutil.copytree(_built_once, project.path, dirs_exist_ok=True)
    return project
