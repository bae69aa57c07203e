"""`corrnb collect` as it is typed, with a real browser as the operator's screen."""

import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from stand_ins import PATIENCE, Firmware, collecting, outcomes
from support import command, write_video
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import corrnb
from corrnb.cli.main import main
from corrnb.collect.operator import PAUSE, View
from corrnb.collect.screen import Screen
from corrnb.robot import Robot


def test_scripted_runs_build_with_the_command_that_is_printed(tmp_path):
    done = command("corrnb", *shlex.split("collect --robot sim --operator scripted-smooth --runs 1"), cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "") and "a build will use it" in done.stdout
    built = command(*shlex.split(done.stdout.splitlines()[-1]), "--no-report", cwd=tmp_path)
    (row,) = corrnb.open_dataset(tmp_path / "outputs/datasets/sim").index.values()
    assert built.returncode == 0 and row["used"] and row["rewinds"] and row["correct_steps"] and not row["findings"]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_stops_a_mecharm_and_closes_its_run(tmp_path, ending):
    write_video(tmp_path / "top.mp4", [np.zeros((16, 16, 3), np.uint8)] * 2000)
    (tmp_path / "mine.py").write_text("def still(observation):\n    return [observation['state']]\n")
    with closing(Firmware()) as firmware:
        words = ["--robot", f"mecharm:{firmware.port}", "--camera", "top=top.mp4", "--policy", "python:mine:still"]
        with (
            collecting(tmp_path, *words) as (process, address),
            connect(address.replace("http", "ws", 1) + "/socket", proxy=None, max_queue=None) as page,
        ):
            while not firmware.of(0x22):
                page.recv(PATIENCE)
                page.send("")
                page.send("Enter")
            process.send_signal(ending)
            assert process.wait(PATIENCE) == 130
    assert [kind for kind, _ in firmware.heard if kind != 0x20][-1] == 0x29
    assert outcomes(tmp_path / "outputs/runs/pi05_policy") == ["interrupted"]


def test_the_screen_takes_one_page_at_its_own_address_and_pauses_when_that_page_hangs(monkeypatch):
    monkeypatch.setattr("corrnb.collect.screen._UNSEEN", 0.05)
    view = View("model", "", {}, [0] * 7, {}, {}, "", "")
    with closing(Screen(Robot(), 30)) as screen:
        address = screen.address.replace("http", "ws", 1)
        with pytest.raises(InvalidStatus):
            connect(address.rpartition("/")[0] + "/socket", proxy=None)
        assert screen(view) == []
        with connect(address + "/socket", proxy=None) as page:
            page.recv(PATIENCE)
            with pytest.raises(ConnectionClosed, match="Another page"), connect(address + "/socket", proxy=None) as two:
                two.recv(PATIENCE)
            time.sleep(0.1)
            assert "second tab" in screen(view)[0].why
            assert screen(view) == [PAUSE] and "stopped showing" in screen(view)[0].why


@pytest.mark.parametrize(
    "line, said",
    [
        ("--robot mecharm", "There is no robot"),
        ("--runs 1", "No robot is named"),
        ("--robot sim --urdf absent.urdf", "cannot be read as a URDF"),
        ("--robot mecharm:port --operator scripted", "only --robot sim"),
        ("--robot mecharm:port --camera top", "needs a name"),
        ("--robot sim --policy checkpoint", "There is no policy"),
        ("--robot sim --policy python:absent:policy", "cannot be imported"),
        ("--robot python:builtins:dict", "returns a dict"),
        ("--robot sim --limits=9", "joint limits"),
        ("--robot sim --limits=170:175", "joint limits"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_recorded(project, capsys, line, said):
    assert main(["collect", *line.split()]) == 2
    assert said in capsys.readouterr().err and not list(project.path.iterdir())


def test_a_build_loads_no_simulator_trainer_or_driver(built):
    code = "import corrnb, sys; corrnb.build('mine', report=False, pace_corrections=True); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"mujoco", "torch", "pymycobot", "websockets", "scipy", "corrnb.collect"} & set(loaded)
