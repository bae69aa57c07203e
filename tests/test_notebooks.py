"""The notebooks read well where they are stored: in a browser, without being run."""

import json
import re
from collections import Counter

import pytest
from support import ROOT

NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
LOCAL_PATH = re.compile(r"(?<![\w.:/<])/(tmp|home|Users|root|work|var|private|opt|usr)/")


@pytest.fixture(params=NOTEBOOKS, ids=lambda path: str(path.relative_to(ROOT / "nbs")))
def path(request):
    return request.param


def cells(path, kind):
    return [cell for cell in json.loads(path.read_text(encoding="utf-8"))["cells"] if cell["cell_type"] == kind]


def test_outputs_are_small_and_show_no_error_or_local_path(path):
    outputs = [output for cell in cells(path, "code") for output in cell["outputs"]]
    if path.parent.name == "nbs" and path.stem != "index":
        assert outputs == [], "A notebook that users run is stored clean."
    for output in outputs:
        assert output["output_type"] != "error"
        texts = [output.get("text", ""), *(v for key, v in output.get("data", {}).items() if key.startswith("text/"))]
        assert not LOCAL_PATH.search("".join(map("".join, texts)))
    assert path.stat().st_size < 300_000


def test_no_cell_is_over_100_lines(path):
    assert max(len(cell["source"]) for cell in cells(path, "code")) <= 101  # With its directive.


def test_no_name_stands_for_two_classes():
    modules = (path.read_text(encoding="utf-8") for path in (ROOT / "corrnb").rglob("*.py"))
    names = Counter(name for text in modules for name in re.findall(r"^class ([A-Z]\w*)", text, re.MULTILINE))
    assert names and [name for name, count in names.items() if count > 1] == []


def test_links_lead_somewhere(path):
    text = "".join(line for cell in cells(path, "markdown") for line in cell["source"])
    assert [link for link in re.findall(r"\]\(([^):#]+)\)", text) if not (path.parent / link).exists()] == []
