"""The audit, from the command line and through papermill."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from corrnb.cli.main import main

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
NOTEBOOK = Path(__file__).parents[2] / "nbs" / "vqa.ipynb"


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def faulty(write_manifest, tmp_path):
    Image.effect_noise((200, 200), 50).save(torn := tmp_path / "torn.jpg")
    torn.write_bytes(torn.read_bytes()[:2000])
    Image.open(tmp_path / "red.png").save(tmp_path / "copy.bmp")
    write_manifest({"image": "copy.bmp"}, {"image": "green.png"}, name="val.json")
    return write_manifest(
        {},
        {"image": "copy.bmp", "question": "<image>\nwhat colour is it?", "answer": "Red."},
        {"image": "blue.png", "question": "<script>alert(1)</script>", "answer": "<b>{{ 1 }}</b>"},
        {"image": "blue.png", "question": "<script>alert(1)</script>", "answer": "so " * 80},
        {"answer": None},
        {"image": "torn.jpg"},
    )


def test_each_fault_is_found(faulty, tmp_path, capsys):
    assert (
        main(["vqa", "audit", str(tmp_path), "--tokenizer", SMOLLM, "--max-length", "64", "--json", "--out", "o"]) == 1
    )
    found = json.loads(capsys.readouterr().out)
    train = found["splits"]["train.json"]
    assert [(p["position"], p["cause"]) for p in train["bad"]] == [(4, "no answer"), (5, "picture fails to decode")]
    assert [problem["position"] for problem in train["cut"]] == [3]
    assert train["duplicates"] == [[0, 1]] and train["contradictions"] == [[2, 3]]
    assert (train["commonest_answer"], train["commonest_answer_score"], train["per_question_score"]) == (
        "red",
        0.5,
        0.75,
    )
    assert found["shared_pictures"] == [{"train.json": 0, "val.json": 0}]
    assert "add_tokens" in found["warnings"][0]

    page = (tmp_path / "o" / "audit.html").read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;b&gt;{{ 1 }}&lt;/b&gt;" in page and "http" not in page
    assert page.count('class="token padding"') > 1

    for max_length, cut in [(found["lossless_max_length"], 0), (found["lossless_max_length"] - 1, 1)]:
        main(["vqa", "audit", str(faulty), "--tokenizer", SMOLLM, "--max-length", str(max_length)])
        assert f"samples 6, bad 2, cut {cut}," in capsys.readouterr().out


def test_a_whole_processor_and_a_manifest_with_no_usable_sample_get_reports(write_manifest, tmp_path, capsys):
    arguments = [
        "vqa",
        "audit",
        str(write_manifest({})),
        "--processor",
        "HuggingFaceTB/SmolVLM-256M-Instruct",
        "--out",
        "o",
    ]
    assert main(arguments) == 1 and "prompt too long" in capsys.readouterr().out
    assert main([*arguments, "--max-length", "2048"]) == 0
    assert "&lt;image&gt; × 64" in (tmp_path / "o" / "audit.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.json"], "gone.json does not exist"),
        (["empty"], "has no train, validation or test manifest"),
        (["none.json"], "holds no samples"),
        (["train.json", "--tokenizer", "./gone"], "./gone is not a folder"),
        (["train.json", "--tokenizer", "empty"], "Cannot load the tokenizer 'empty'"),
        (["train.json", "--max-length", "0"], "max_length is 0"),
        (["train.json", "--out", "red.png"], "cannot be written to red.png"),
        (["audit.json", "--out", "."], "would overwrite a manifest"),
    ],
)
def test_mistakes_are_refused(write_manifest, tmp_path, capsys, arguments, message):
    shutil.copy(write_manifest({}), "audit.json")
    write_manifest(name="none.json")
    (tmp_path / "empty").mkdir()
    assert main(["vqa", "audit", "--tokenizer", SMOLLM, *arguments]) == 2
    assert message in capsys.readouterr().err


def test_the_notebook_runs_as_typed_and_exits_1_on_bad_samples(faulty, tmp_path):
    command = [sys.executable, "-m", "papermill", NOTEBOOK, "-p", "manifest", faulty, "-p", "tokenizer", SMOLLM]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert "samples 6, bad 2" in result.stdout
    folder = tmp_path / "outputs" / "audits" / f"{tmp_path.name}-train"
    assert sorted(path.name for path in folder.iterdir()) == ["audit.html", "audit.ipynb", "audit.json"]


def test_the_audit_knows_of_system_prompts_and_says_what_the_dataset_would(write_manifest, capsys):
    path = write_manifest({"system_prompt": "Réponds en français.", "answer": "rouge"}, {"hint": "Look closely."})
    path.write_bytes(json.dumps(json.loads(path.read_text()), ensure_ascii=False).encode("cp1252"))
    assert main(["vqa", "audit", str(path), "--tokenizer", SMOLLM, "--out", "o"]) == 0
    said = capsys.readouterr().out
    assert "contradictions 0" in said and "'hint' (1 sample)" in said and '"Réponds en français."' in said
