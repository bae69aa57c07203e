"""The commands, as a user types them."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import termios
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import nbformat
import papermill
import pytest
from support import BIN, ROOT, command, snapshot

from corrnb.cli.main import main
from corrnb.running.engine import KERNEL_OPTIONS
from corrnb.settings.load import load_settings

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


def test_the_owner_s_command_on_a_fresh_clone_in_a_terminal(checkout, real_workers):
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
        ("import corrnb.export, corrnb.vqa, corrnb.probe, corrnb.collect", "numpy torch"),
        (
            "from corrnb.cli.main import main\ntry: main(['--help'])\nexcept SystemExit: pass",
            "numpy pandas matplotlib torch",
        ),
        ("import corrnb; corrnb.build('mine', report=False)", "av cv2 pandas matplotlib scipy torch"),
        ("import corrnb.building.one_run, corrnb.report.report", "scipy torch"),
    ],
)
def test_heavy_libraries_are_not_loaded(checkout, code, heavy):
    script = f"{code}\nimport sys; print('loaded:', [name for name in {heavy.split()} if name in sys.modules])"
    assert "loaded: []" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout


def test_init_makes_the_owner_s_command_work_in_an_empty_folder(project):
    assert command("corrnb", "init", cwd=project.path).returncode == 0
    assert sorted(path.stem for path in (project.path / "nbs").iterdir()) == ["build", "explore", "probe", "vqa"]
    assert command("corrnb", "demo", "--runs", "1", "--out", project.runs, cwd=project.path).returncode == 0
    done = command(*OWNERS, "corr_v1", cwd=project.path)
    assert done.returncode == 0 and (project.path / "outputs/datasets/corr_v1/report/build.html").is_file()


def test_init_overwrites_nothing(project):
    (project.path / "new/nbs").mkdir(parents=True)
    for name in ("settings.ini", "nbs/build.ipynb"):
        (project.path / "new" / name).write_text("mine")
    (project.path / "new/nbs/vqa.ipynb").symlink_to(project.path / "unplugged")
    before = snapshot("new")
    done = command("corrnb", "init", "new", cwd=project.path)
    assert done.returncode == 0 and done.stdout.count("Kept") == 3 and done.stdout.count("Wrote") == 2
    assert before.items() < snapshot("new").items() and not (project.path / "unplugged").exists()


def test_the_commented_settings_are_the_defaults(project):
    main(["init"])
    before = load_settings("corr_v1")
    path = project.path / "settings.ini"
    path.write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", path.read_text()))
    assert load_settings("corr_v1") == replace(before, runs_root=str(project.runs), given=frozenset(["fps"]))


def test_version(project):
    assert command("corrnb", "--version", cwd=project.path).stdout == f"corrnb {version('corrnb')}\n"


def test_an_error_in_our_code_is_called_ours(project, monkeypatch, capsys):
    monkeypatch.setattr("corrnb.cli.main.shipped", lambda name: {}[name])
    assert main(["init"]) == 70
    said = capsys.readouterr().err
    assert "Traceback" in said and "KeyError" in said and "an error in corrnb" in said


def write_notebook(path, code):
    kernel = {"name": "python3", "language": "python", "display_name": "Python"}
    cells = [nbformat.v4.new_code_cell(code)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"corrnb": {}, "kernelspec": kernel}), path)
    return path


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        ("from corrnb.errors import counted; counted(None, 'run')", 70, "an error in corrnb"),
        ("from corrnb.text import Undecodable; raise Undecodable('a.csv', 7)", 2, "a.csv, line 7"),
        ("open('unplugged/a.csv')", 2, "unplugged/a.csv"),
    ],
)
def test_under_papermill_only_our_error_has_a_traceback(project, code, status, said):
    done = command("papermill", write_notebook(project.path / "one.ipynb", code), cwd=project.path)
    assert done.returncode == status and said in done.stderr
    assert ("Traceback" in done.stderr) == (status == 70)


def test_a_kernel_needs_no_port_that_another_program_could_take(project):
    code = "import ipykernel; print(ipykernel.get_connection_info())"
    path = write_notebook(project.path / "ports.ipynb", code)
    (cell,) = papermill.execute_notebook(path, None, progress_bar=False, **KERNEL_OPTIONS).cells
    connection = json.loads(cell.outputs[0].text)
    assert connection["transport"] == "ipc" and not Path(connection["ip"]).parent.exists()


def test_a_kernel_that_is_slow_to_finish_its_last_answer_is_not_interrupted(project, capfd):
    slow = """
import time
handlers = get_ipython().kernel.shell_handlers
answer = handlers["kernel_info_request"]

async def answer_and_linger(*message):
    await answer(*message)
    time.sleep(0.3)

handlers["kernel_info_request"] = answer_and_linger
"""
    path = write_notebook(project.path / "slow.ipynb", slow)
    papermill.execute_notebook(path, None, progress_bar=False, **KERNEL_OPTIONS)
    assert "KeyboardInterrupt" not in capfd.readouterr().err


def test_a_kernel_that_trips_over_its_own_closing_sockets_shows_no_traceback(project, capfd):
    late = """
def be_late(kernel):  # A closure, because the notebook's own names are cleared as the kernel leaves.
    from pathlib import Path
    from threading import Event

    answer, close = kernel.control_handlers["shutdown_request"], kernel.iopub_thread.close
    socket, closed = kernel.iopub_thread.socket, Event()

    def close_and_tell():
        close()
        closed.set()

    async def answer_and_trip(*message):
        await answer(*message)
        closed.wait()
        Path("tripped").touch()
        socket.send(b"")

    kernel.iopub_thread.close = close_and_tell
    kernel.control_handlers["shutdown_request"] = answer_and_trip

be_late(get_ipython().kernel)
"""
    path = write_notebook(project.path / "late.ipynb", late)
    papermill.execute_notebook(path, None, progress_bar=False, **KERNEL_OPTIONS)
    assert (project.path / "tripped").exists() and "Traceback" not in capfd.readouterr().err


def test_ctrl_c_still_interrupts_a_running_cell(project):
    code = "import time\ntry:\n    print('working', flush=True); time.sleep(60)\nfinally:\n    open('tidied', 'w')"
    words = [BIN / "papermill", write_notebook(project.path / "long.ipynb", code)]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "working\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(30) != 0
    assert (project.path / "tidied").exists()
