"""Every command that the manual shows, or that a build prints, is run as it is written and does what is said of it.

Only what a reader would bring is replaced: their own folders, their arm, their cluster's address, and a model
that cannot be had here. To save time, pictures are small, one run is collected in place of several, and a report is
drawn only for the pages that speak of it.
"""

import html
import io
import json
import re
import shlex
import shutil
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout, suppress
from functools import cache

import pytest
from audit.promises import promise_of
from huggingface_hub import hf_hub_download
from support import ROOT, codes, command, edit

import corrnb
from corrnb.cli.main import main
from corrnb.export import export_dataset

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OURS = r"(?:corrnb [a-z-]+|papermill nbs/|python -c .import corrnb)"
THEIR_FOLDERS = {"--with": "demos", "--check-with": "demos", "--from": "lerobot", "source": "lerobot"}
SMALL_MODELS = {"model": "HuggingFaceTB/SmolVLM-256M-Instruct", "tokenizer": "HuggingFaceTB/SmolLM2-135M-Instruct"}
ABOUT_THE_REPORT = ("day.md", "clean.md")
DEFAULT_MODELS = {"probe": ("model", "Qwen/Qwen3-VL-8B-Instruct"), "audit": ("tokenizer", "Qwen/Qwen2.5-0.5B-Instruct")}


def documented(page):
    """The commands in a page's shell blocks and their comments, and those in its text that name a dataset."""
    text = page.read_text()
    found = []
    for kind, block in re.findall(r"^```(sh|console)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        start = r"^\$ " if kind == "console" else r"(?:^|#.*: )"
        found += re.findall(rf"{start}({OURS}.*?)(?=\s+#|$)", block.replace("\\\n", " "), re.MULTILINE)
    inline = re.findall(rf"`({OURS}[^`]*dataset [a-z][^`]*)`", text)
    return found + inline


def printed(text):
    """The commands in a summary, or in a page's `<code>`."""
    found = re.findall(rf"(?:`|<code>|^  |terminal: )({OURS}[^`<\n]*)", text, re.MULTILINE)
    return [html.unescape(line) for line in found]


@pytest.fixture(scope="module")
def _clone(tmp_path_factory):
    """A clone in which `make` has been run, with the things that the manual supposes its reader to have."""
    folder = tmp_path_factory.mktemp("clone")
    (folder / "nbs").mkdir()
    for name in ("settings.ini", *(path.relative_to(ROOT) for path in (ROOT / "nbs").glob("*.ipynb"))):
        shutil.copy(ROOT / name, folder / name)
    edit(folder / "settings.ini", "[corrnb]\n", "[corrnb]\nimage_side = 160\nreport_detail = 1\nreport = false\n")
    with chdir(folder):
        run(["corrnb", "build", "--dataset", "corr_v1"])
    dataset = corrnb.open_dataset(folder / "outputs/datasets/corr_v1")
    episode = dataset.episode("pi05_sim_02_clean")
    shutil.copytree(episode.path, folder / "demos/demo_1")
    export_dataset(folder / "demos", out=folder / "lerobot")
    (folder / "photos").mkdir()
    for step, name in enumerate(("train", "validation")):
        shutil.copy(episode.frame(40 * step), folder / f"photos/{name}.jpg")
        sample = {"image": f"photos/{name}.jpg", "question": "What colour is the block?", "answer": "Red."}
        (folder / f"{name}.json").write_text(json.dumps([sample]))
    return folder


@pytest.fixture
def clone(_clone, tmp_path):
    """A copy of it, which is also the working folder."""
    with chdir(shutil.copytree(_clone, tmp_path / "my clone")):
        yield tmp_path / "my clone"


def run(words, allowed=(0,)):
    """Run a command, and return what it printed. `corrnb` needs no process of its own."""
    if words[0] == "corrnb":
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
            status = main(words[1:])
        said = output.getvalue()
    else:
        done = command(*words, cwd=".")
        status, said = done.returncode, done.stdout + done.stderr
    assert status in allowed, f"{shlex.join(words)}\n{said}"
    return said


def run_and_check(words):
    check = promise_of(words)
    said = run(words)
    check(said)
    return said


@cache
def obtainable(kind, model):
    """`model`, or a small one in its place."""
    for name in (model, SMALL_MODELS[kind]):
        with suppress(OSError):
            hf_hub_download(name, "config.json")
            return name
    pytest.skip(f"The commands so far work, but the next needs {model}, which cannot be had.")


def in_simulation(words):
    """A `corrnb collect` of one run that needs no arm, camera, server or person. Its other options stay.

    LeRobot's flags are tried in tests/hardware.
    """
    theirs = ("--robot", "--policy", "--camera", "--runs")
    kept = [
        word
        for before, word in zip(["", *words], words, strict=False)
        if before not in theirs and word not in theirs and not word.startswith(("--robot.", "--teleop.", "--policy."))
    ]
    return [
        *kept,
        "--robot",
        "sim",
        "--runs",
        "1",
        *([] if "--operator" in words else ["--operator", "scripted-smooth"]),
    ]


def with_stand_ins(words, stack):
    if words[:2] == ["corrnb", "collect"]:
        words = in_simulation(words)
    for kind, model in (DEFAULT_MODELS[word] for word in words if word in DEFAULT_MODELS):
        if f"--{kind}" not in words and obtainable(kind, model) != model:
            words = [*words, f"--{kind}", model]
    for before, word in zip(["", *words], words, strict=False):
        if before == "--scheduler":
            from distributed import LocalCluster

            cluster = LocalCluster(
                host="127.0.0.1", n_workers=1, protocol="tcp://", processes=False, dashboard_address=None
            )
            yield stack.enter_context(cluster).scheduler_address
        elif (kind := before.lstrip("-")) in SMALL_MODELS:
            yield obtainable(kind, word)
        elif before in THEIR_FOLDERS and not word.startswith("outputs/"):
            yield THEIR_FOLDERS[before]
        else:
            yield re.sub(r"^(/|~/)", "outputs/", word)


@pytest.mark.parametrize("page", [page for page in PAGES if documented(page)], ids=lambda page: page.name)
def test_the_commands_of_a_page_work_in_their_order(clone, page):
    if page.name in ABOUT_THE_REPORT:
        edit(clone / "settings.ini", "report = false", "report = true")
    words = []
    for line in dict.fromkeys(documented(page)):
        with ExitStack() as stack:
            before, words = words, list(with_stand_ins(shlex.split(line), stack))
            if words == before:  # They differed only in what was replaced.
                continue
            for suggested in printed(run_and_check(words)):
                run_and_check(shlex.split(suggested))


def test_the_manual_s_cut_removes_the_freeze(clone):
    (line,) = (line for line in documented(ROOT / "docs/explorer.md") if "--cut" in line)
    run(shlex.split(line))
    row = corrnb.build("corr_v1", settings=clone / "settings.ini", report=False).index["pi05_sim_08_camera_frozen"]
    assert row["used"] and "frozen_camera" not in codes(row)


@pytest.mark.parametrize("where", [[], ["--data-root", "other drive", "--runs-root", "outputs/runs/demo"]])
def test_the_commands_in_a_report_a_summary_and_a_refusal_work(clone, where):
    edit(clone / "settings.ini", "report = false", "report = true")
    build = ["corrnb", "build", "--dataset", "corr_v1", "--set", "report_detail=0", *where]
    dataset = clone / (where[1] if where else "outputs") / "datasets/corr_v1"
    dataset.mkdir(parents=True, exist_ok=True)
    outside = {"run": "pi05_sim_02_clean", "action": "cut", "start": 1, "end": 2}
    (dataset / "review.json").write_text(json.dumps({"decisions": [outside]}))
    summary = run(build)
    refusal = run(["corrnb", "review", "--dataset", str(dataset), "--undo", "9"], allowed=(2,))
    for text in (summary, refusal, (dataset / "report/build.html").read_text()):
        assert printed(text)
        for line in printed(text):
            run(shlex.split(line))
    assert [d["action"] for d in json.loads((dataset / "review.json").read_text())["decisions"]] == ["accept"]
