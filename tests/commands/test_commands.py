"""The commands, as a user types them."""

import json
import os
import pty
import shutil
import subprocess
import sys
import termios

import pytest
from support import BIN, ROOT, command, snapshot

OWNERS = ["papermill", "nbs/build.ipynb", "-p", "dataset"]


@pytest.fixture
def checkout(built):
    (built.path / "nbs").mkdir()
    shutil.copy(ROOT / "nbs/build.ipynb", built.path / "nbs")
    yield built.path
    assert (built.path / "nbs/build.ipynb").read_bytes() == (ROOT / "nbs/build.ipynb").read_bytes()


def in_terminal(*words, cwd):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    process = subprocess.Popen([BIN / words[0], *words[1:]], cwd=cwd, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    try:
        while chunk := os.read(ours, 4096):
            shown += chunk
    except OSError:  # Linux ends a terminal this way.
        pass
    os.close(ours)
    return process.wait(), shown.decode()


def test_the_owner_s_command_on_a_fresh_clone_in_a_terminal(checkout):
    shutil.rmtree(checkout / "outputs")
    shutil.copy(ROOT / "settings.ini", checkout)
    status, shown = in_terminal(*OWNERS, "corr_v1", cwd=checkout)
    report = checkout / "outputs/datasets/corr_v1/report"
    assert (
        status == 0
        and "[12/12]" in shown
        and "Totals: 10 simulated episodes" in shown
        and "unknown parameter" not in shown
    )
    assert (
        shown.strip().endswith(f"Report: {report / 'build.html'}")
        and "simulated" in (report / "build.html").read_text()
    )
    cells = json.loads((report / "build.ipynb").read_text())["cells"]
    assert all(cell["execution_count"] for cell in cells if cell["cell_type"] == "code")


def test_piped_input_and_a_name_that_looks_like_a_number(checkout):
    done = command(
        *OWNERS,
        "001",
        "-p",
        "run",
        "pi05_b",
        "-p",
        "no_trim_mid_idle",
        "true",
        "-p",
        "no_report",
        "yes",
        cwd=checkout,
        input="",
    )
    assert done.returncode == 0 and "Totals: 1 episode from 1 run" in done.stdout
    assert not json.loads((checkout / "outputs/datasets/001/raw_episodes/pi05_b/meta.json").read_text())[
        "trim_mid_idle"
    ]
    assert not (checkout / "outputs/datasets/001/report").exists()


def test_an_explicit_output_path_and_the_status_of_a_failed_comparison(checkout):
    done = command(
        "papermill",
        "nbs/build.ipynb",
        "out.ipynb",
        "-p",
        "dataset",
        "mine",
        "-p",
        "check_with",
        "nbs",
        "-p",
        "force",
        "false",
        cwd=checkout,
    )
    assert done.returncode == 1 and "has no episodes" in done.stdout and "2 unchanged" in done.stdout
    assert "Do not train yet" in (checkout / "out.ipynb").read_text()
    assert (checkout / "outputs/datasets/mine/report/build.ipynb").exists()


@pytest.mark.parametrize(
    "words, message",
    [
        ([*OWNERS, "mine", "-p", "runs_root", "nowhere"], "nowhere is not a folder"),
        ([*OWNERS, "mine", "-p", "run_root", "x"], "'runs_root'"),
        (["papermill", "nbs/build.ipynb", "./nbs/build.ipynb"], "overwrite itself"),
        (["corrnb", "build", "--dataset", "mine", "--run", "pi05_c"], "nearest valid name"),
        (["corrnb", "build", "--workers", "many"], "whole number"),
        (["corrnb", "build", "--settings", "absent.ini"], "absent.ini"),
        (["corrnb", "build", "--set", "force=1"], "no setting 'force'"),
        (["corrnb", "demo", "--out", "outputs/runs/pi05_policy"], "not a demo run"),
    ],
)
def test_a_mistake_exits_2_with_a_message_and_writes_nothing(checkout, words, message):
    before = snapshot(checkout)
    done = command(*words, cwd=checkout)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr + done.stdout
    assert snapshot(checkout) == before


def test_the_command_line_shows_a_bar_a_line_per_run_and_the_totals(checkout):
    status, shown = in_terminal(
        "corrnb", "build", "--dataset", "mine", "--force", "--no-report", "--workers", "1", cwd=checkout / "nbs"
    )
    assert status == 0 and "run/s" in shown and "pi05_a  built" in shown and "Totals: 2 episodes" in shown


@pytest.mark.parametrize(
    "code, heavy",
    [
        ("import corrnb", "numpy torch"),
        (
            "from corrnb.cli.main import main\ntry: main(['--help'])\nexcept SystemExit: pass",
            "numpy pandas matplotlib torch",
        ),
        ("import corrnb; corrnb.build('mine', report=False)", "av cv2 pandas matplotlib torch"),
        ("import corrnb.building.one_run, corrnb.report.report", "torch"),
    ],
)
def test_heavy_libraries_are_not_loaded(checkout, code, heavy):
    script = f"{code}\nimport sys; print('loaded:', [name for name in {heavy.split()} if name in sys.modules])"
    assert "loaded: []" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
