"""A real Dask scheduler and worker processes, on loopback."""

import json
import os
import shutil
import subprocess

import pytest
from building.survival import BUILD, contents, staging, start, wait_for
from support import BIN, REWIND, WITH_WORKERS, write_run

from corrnb import Refusal
from corrnb.cli.main import main
from corrnb.workers import cluster


@pytest.fixture
def dask(tmp_path_factory):
    """A scheduler's address, and a function that starts a worker."""
    folder, started = tmp_path_factory.mktemp("dask"), []

    def run(*words):
        words = [BIN / "dask", *words, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        started.append(subprocess.Popen(words, cwd=folder, env=os.environ | WITH_WORKERS, **quiet))
        return started[-1]

    run("scheduler", "--port", "0", "--scheduler-file", file := folder / "scheduler.json")
    wait_for(lambda: file.exists() and file.read_text().strip().endswith("}"))
    address = json.loads(file.read_text())["address"]
    yield address, lambda: run("worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", folder)
    for process in started:
        process.kill()
        process.wait()


def test_a_cluster_gives_the_local_result_even_when_a_worker_is_killed(built, dask, monkeypatch):
    address, start_worker = dask
    for number in range(3):
        write_run(built.runs, f"pi05_{number}", seconds=12 + number, **REWIND)
    (built.runs / "pi05_2/recording/top.mp4").write_text("not a video")
    words = [*BUILD, "--set", "image_side=1200"]
    shutil.rmtree(built.dataset)
    assert main(words) == 0
    local = contents(built.dataset)
    shutil.rmtree(built.dataset)

    monkeypatch.setattr(cluster, "WAIT", 1)
    with pytest.raises(Refusal, match="has no workers"):
        built.build(scheduler=address)

    doomed = start_worker()
    from distributed import Client

    with Client(address) as client:
        client.wait_for_workers(1, timeout=120)
    build = start(built, *words, "--scheduler", address)
    wait_for(lambda: staging(built))
    doomed.kill()
    start_worker()
    start_worker()
    assert build.wait(300) == 0, build.stderr.read()
    assert contents(built.dataset) == local


def test_an_address_where_nothing_answers_is_refused(built, monkeypatch):
    import socket

    monkeypatch.setattr(cluster, "WAIT", 1)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(Refusal, match="No Dask scheduler answers"):
            built.build(force=True, scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")
