"""The command, papermill and the page."""

import json
import subprocess
import sys

import pytest
from chromium import CHROMIUM, launch
from PIL import Image
from support import ROOT, command

from corrnb.cli.main import main
from corrnb.errors import Refusal
from corrnb.probe import probe, save_report

NOTEBOOK = ROOT / "nbs/probe.ipynb"


def test_json_is_one_object_in_the_order_given(models, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Image.new("RGBA", (640, 360)).save(tmp_path / "é.png")
    arguments = "--size", "20x5000", "--image", "é.png", "--size", "1x1", "--json"
    assert main(["probe", "--model", str(models / "qwen3"), *arguments]) == 0
    rows = json.loads(capfd.readouterr().out)["images"]
    assert [(row["source"], row["tokens"], "error" in row) for row in rows] == [
        ([640, 360], 220, False),
        ([20, 5000], None, True),
        ([1, 1], 64, False),
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["é.png"]


def test_text_explains_the_figures(models, capsys):
    assert main(["probe", "--model", str(models / "qwen3")]) == 0
    text = " ".join(capsys.readouterr().out.split())
    for words in ("min_pixels <absent>", "8192 × 5120", "pixel counts", "test chart 1280 × 720", "10,485,760"):
        assert words in text


def test_several_models_and_a_missed_budget(models, capsys, tmp_path):
    arguments = ["probe", "--model", str(models / "clip"), "--model", str(models / "tiles"), "--size", "640x480"]
    assert main([*arguments, "--report", str(tmp_path / "r.html")]) == 0
    assert "640 × 480 224 × 224, 25% cropped 512 × 384, 832 tokens" in " ".join(capsys.readouterr().out.split())
    assert "Side by side" in (tmp_path / "r.html").read_text()
    assert main([*arguments, "--json", "--budget", "10"]) == 1
    assert [model["budget"]["most_tokens"] for model in json.loads(capsys.readouterr().out)["models"]] == [None, 64]


def test_the_report_never_replaces_a_picture(models, tmp_path, capsys):
    Image.new("RGB", (9, 9)).save(picture := tmp_path / "a.png")
    assert main(["probe", "--model", str(models / "clip"), "--report", str(picture)]) == 2
    assert ".html" in capsys.readouterr().err
    assert picture.read_bytes().startswith(b"\x89PNG")
    with pytest.raises(Refusal, match="at least one"):
        save_report(tmp_path / "r.html")


@pytest.mark.parametrize("name", ["qwen2", "clip", "tiles"])
@pytest.mark.parametrize("sizes", [["1x1", "3x400", "900x2"], ["99999x99999"]])
def test_odd_sizes_make_a_report(models, tmp_path, name, sizes):
    page = save_report(tmp_path / "r.html", probe(models / name, sizes=sizes, budget=100)).read_text()
    assert all(size in page for size in sizes)


def test_papermill_writes_a_page_that_shows_names_as_text(models, tmp_path):
    (tmp_path / "001").mkdir()
    name = "<b>$x$ & y.png"
    Image.effect_noise((500, 300), 50).save(tmp_path / "001" / name)
    parameters = "-p", "model", models / "qwen2", "-p", "images", "001", "-p", "budget", "64"
    done = command("papermill", NOTEBOOK, *parameters, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "unknown parameter" not in done.stderr
    (folder,) = (tmp_path / "outputs/probes").iterdir()
    assert {path.name for path in folder.iterdir()} == {"report.html", "probe.json", "probe.ipynb"}
    assert str(folder / "report.html") in done.stdout + done.stderr
    assert json.loads((folder / "probe.json").read_text())["budget"]["met"]

    if not CHROMIUM:
        pytest.skip("no browser to open the page in")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = launch(playwright).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        assert page.inner_text("h3") == f"001/{name}"
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 6 and all(widths)
        assert [url for url in requests if not url.startswith("data:")] == [page.url]


def test_papermill_refuses_plainly(tmp_path):
    done = command("papermill", NOTEBOOK, "-p", "model", "./nowhere", cwd=tmp_path)
    assert done.returncode == 2
    assert "There is no folder ./nowhere" in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_importing_loads_no_model_library():
    code = "import sys, corrnb.probe; sys.exit(bool({'torch', 'transformers', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
