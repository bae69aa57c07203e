"""Text in the encodings that people save it in, and reasons that say what was found."""

import fcntl
import json

import pytest
from support import codes, edit, set_result, write_run

from corrnb import Refusal
from corrnb.files import write_whole
from corrnb.settings.load import load_settings

TASKS = [
    ("タオルを畳む", "cp932"),
    ("赤いブロックを箱に入れる", "cp932"),
    ("빨간 블록을 상자에 넣어", "cp949"),
    ("把红色方块放进盒子里", "gbk"),
    ("plie la serviette à côté", "cp1252"),
    *(("タオルを畳む", utf) for utf in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
]


@pytest.mark.parametrize("task, encoding", TASKS)
def test_a_task_reaches_the_episode_as_it_was_typed(built, task, encoding):
    (built.path / "settings.ini").write_bytes(f"[corrnb]\r\ntask = {task}\r\n".encode(encoding))
    result = {"outcome": "success", "recording_enabled": True, "task": f"{task}!"}
    (built.a / "pi05_a.json").write_bytes(json.dumps(result, ensure_ascii=False).encode(encoding))
    assert [episode.meta["task"] for episode in built.build().dataset.episodes()] == [f"{task}!", task]


@pytest.mark.parametrize(
    "task", ["タオ\ufffdを畳む".encode(), rb"a \ufffd", rb"a \ud83d", "タオル".encode() + b"\0\xff\1"]
)
def test_a_garbled_task_is_refused_by_file_and_line(project, task):
    run = write_run(project.runs, seconds=4)
    (run / "pi05_a.json").write_bytes(b'{"outcome": "success", "recording_enabled": true,\n"task": "' + task + b'"}')
    assert project.row()["reason"].startswith("unreadable:pi05_a.json (line 2: ")


def test_garbled_settings_are_refused(project):
    (project.path / "settings.ini").write_bytes("[corrnb]\ntask = タオルを畳む".encode()[:-1])
    with pytest.raises(Refusal, match="settings.ini, line 2: .*UTF-8"):
        load_settings("mine")
    (project.path / "settings.ini").write_text("[corrnb]\ntask = タオ\ufffd")
    with pytest.raises(Refusal, match="settings.ini .*Type it again"):
        load_settings("mine")


def test_a_log_torn_inside_a_character_is_only_a_warning(built):
    with (built.a / "log.jsonl").open("ab") as log:
        log.write('{"type": "note", "text": "やり直し'.encode()[:-1])
    row = built.row()
    assert row["rewinds"] == 1 and codes(row)["log_line_unreadable"] == "warn" and "source_lost" not in codes(row)


def test_a_section_with_nearly_the_dataset_s_name_is_named(built):
    (built.path / "settings.ini").write_text("[mines]\ntask = fold the towel\n[other]\nfps = 5\n")
    (notice,) = built.build().notices
    assert "[mines]" in notice and "(task)" in notice and "rename it to [mine]" in notice
    edit(built.path / "settings.ini", "[other]\nfps = 5", "[mine]")
    assert not built.build().notices


def test_a_reason_names_what_was_found_and_the_remedy(project):
    write_run(project.runs, "pi05_words", stages=[(0, "policy"), (5, "teleop")])
    (write_run(project.runs, "pi05_broken", seconds=4) / "recording/top_meta.json").write_text('{"status": ok}')
    (write_run(project.runs, "pi05_keys", seconds=4) / "recording/top_meta.json").write_text('{"state": "ok"}')
    set_result(write_run(project.runs, "pi05_quoted", seconds=4), recording_enabled="true")
    set_result(write_run(project.runs, "pi05_boolean", seconds=4), outcome=True)
    expected = {
        "pi05_words": ("too_few_steps (", "'policy', 'teleop'", "setting words"),
        "pi05_broken": ("recording_status=None (top_meta.json, line 1", "Repair the JSON"),
        "pi05_keys": ("recording_status=None (", "no status among 'state'", '{"status": "ok"}'),
        "pi05_quoted": ("no_recording (", 'has recording_enabled: "true"', "no quotes"),
        "pi05_boolean": ("outcome=True (", '"outcome": "success"'),
    }
    for stem, row in project.build().index.items():
        assert row["reason"].startswith(expected[stem][0]) and all(part in row["reason"] for part in expected[stem])
    assert project.row("pi05_words", words="policy:model, teleop:correct")["correct_steps"] == 49


def test_a_write_waits_for_the_drive_where_the_system_can(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: asked.append((command, (tmp_path / "a").exists())))
    write_whole(tmp_path / "a", "text")
    assert asked == [(51, False)] and (tmp_path / "a").read_text() == "text"
