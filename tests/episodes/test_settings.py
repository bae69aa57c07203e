import random

import pytest
from support import ROOT

from corrnb import Refusal
from corrnb.settings.load import load_settings
from corrnb.settings.values import GROUPS, Settings


def test_arguments_beat_the_dataset_section_which_beats_the_general_one(project, monkeypatch):
    (project.path / "settings.ini").write_text(
        "[mine]\nfps=5\nimage_side=100\n[corrnb]\nfps=20\njpeg_quality=70\nruns_root=my runs\n"
    )
    (project.path / "nbs").mkdir()
    monkeypatch.chdir(project.path / "nbs")
    settings = load_settings("mine", image_side=200, check_with="demos")
    assert (settings.fps, settings.image_side, settings.jpeg_quality) == (5, 200, 70)
    assert (settings.data_root, settings.runs_root) == (str(project.path / "outputs"), str(project.path / "my runs"))
    assert settings.check_with == str(project.path / "nbs/demos")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_people_type_it(project, encoding):
    text = "; mine\r\n[Corrnb]\r\nFPS: 20 ; faster\r\n  idle_threshold = 0,25\r\n"
    text += 'task = "café #2, 100%"  # why\r\ndemo = Yes\r\n'
    (project.path / "settings.ini").write_bytes(text.encode(encoding))
    settings = load_settings("mine")
    assert (settings.fps, settings.idle_threshold, settings.task, settings.demo) == (20, 0.25, "café #2, 100%", True)


@pytest.mark.parametrize(
    "text, message",
    [
        ("[corrnb]\ncreep_treshold = 1", "'creep_threshold'"),
        ("[other]\nfsp = 1", "'fps'"),
        ("[corrnb]\nfps = 0", "from 1 to 1,000"),
        ("[corrnb]\nfps = 7.5", "whole number"),
        ("[corrnb]\nidle_threshold = nan", "number from 0"),
        ("[corrnb]\nimage_side = 1,280", "whole number"),
        ("[corrnb]\nchecks = wran", "'warn'"),
        ("[corrnb]\nwords = policy:modle", "'model'"),
        ("[corrnb]\nseam_jump_warn = 11", "seam_jump_fail"),
        ("[corrnb]\nfps = 5\nfps = 6", "line 3"),
        ("[corrnbb]\nfps = 5", r"\[corrnb\]"),
        ("fps = 5", r"under \[corrnb\]"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(project, text, message):
    (project.path / "settings.ini").write_text(text)
    with pytest.raises(Refusal, match=message):
        load_settings("mine")


def test_a_mangled_file_is_read_or_refused(project):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        data = bytearray(b"[corrnb]\nfps = 10\njoints = a, b\nwords = x:model\ndata_root = ~/x\n[mine]\ndemo = true\n")
        at = rng.randrange(len(data))
        data[at : at + rng.randrange(4)] = rng.choice(
            [b"", b"\0", b"\xff", b"[", b"=", b"\n", b"%(", b'"', b"1e999", b"~"]
        )
        (project.path / "settings.ini").write_bytes(data)
        try:
            assert 1 <= load_settings("mine").fps <= 240
        except Refusal:
            refused += 1
    assert 0 < refused < 300


def test_the_manual_names_every_setting():
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("settings.md", "checks.md"))
    assert [name for name in Settings().of(*GROUPS) if f"`{name}`" not in manual] == []
