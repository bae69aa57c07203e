"""What would reach training, or the user, wrongly and without a word."""

import json
import re

import nbformat
import pytest
from lerobot_data import write_lerobot
from support import REWIND, codes, edit, set_result, write_run

import corrnb
from corrnb.dataset.review import decide
from corrnb.export import export_dataset, import_lerobot
from corrnb.lerobot import layout
from corrnb.pages import render
from corrnb.report.report import Report
from corrnb.running.tables import check_tables

SHORT_TASKS = [
    ("片付け", "cp932"),
    ("掴む", "cp932"),
    ("整理", "gbk"),
    ("정리", "cp949"),
    ("saisir à gauche", "cp1252"),
]


def quoted_with_advice(text, task):
    return re.search(rf'taken for .*\(\w+\)\. The prompt then reads .*"{re.escape(task)}".*as UTF-8', str(text))


@pytest.mark.parametrize(("task", "encoding"), [*SHORT_TASKS, ("片付け", "utf-8"), ("片付け", "utf-16")])
def test_a_task_in_a_guessed_encoding_is_quoted_as_it_was_read(built, task, encoding):
    (built.path / "settings.ini").write_bytes(f"[corrnb]\ntask = {task}\n".encode(encoding))
    result = {"outcome": "success", "recording_enabled": True, "task": f"{task}!"}
    (built.a / "pi05_a.json").write_bytes(json.dumps(result, ensure_ascii=False).encode(encoding))
    built_now, guessed = built.build(), not encoding.startswith("utf")
    exported = export_dataset("mine", size="16x16", progress=False)
    for episode in built_now.dataset.episodes():
        for said in (built_now, exported):
            assert bool(quoted_with_advice(said, episode.meta["task"])) == guessed
    assert ("task_encoding" in codes(built_now.index["pi05_a"])) == guessed


def test_a_settings_task_that_no_episode_uses_needs_no_warning(built):
    (built.path / "settings.ini").write_bytes("[corrnb]\ntask = 片付け\n".encode("cp932"))
    assert "task_encoding" not in str(built.build(task="tidy up"))
    for run in (built.a, built.b):
        set_result(run, task="its own")
    assert "task_encoding" not in str(built.build())


def test_the_tasks_of_a_lerobot_dataset_and_of_demonstrations_are_quoted_too(built):
    root = write_lerobot("theirs", cameras=["front"])
    (root / layout.TASKS_V2).write_bytes('{"task_index": 0, "task": "片付け"}\n'.encode("cp932"))
    task = corrnb.lerobot.reader.LeRobot(root).tasks[0]
    (root / layout.EPISODES_V2).write_text((root / layout.EPISODES_V2).read_text().replace("lift", task))
    for said in (corrnb.clean(root, report=False), check_tables(root)[0], import_lerobot(root)):
        assert quoted_with_advice(said, task)
    meta = corrnb.build("demos", runs_root=built.runs, run="pi05_b", report=False).dataset.episodes()[0]
    text = json.dumps(meta.meta | {"task": "片付け"}, ensure_ascii=False)
    (meta.path / "meta.json").write_bytes(text.encode("cp932"))
    exported = export_dataset("mine", demos="demos", mixed_tasks=True, progress=False)
    assert quoted_with_advice(exported, corrnb.open_dataset("demos").episodes()[0].meta["task"])


@pytest.mark.parametrize(
    ("run", "said"),
    [
        ({**REWIND, "stages": [(0, ""), (4, ""), (5, ""), (7, "")]}, "Every stage in states.csv is blank"),
        ({"stages": [(0, ""), (8, "")]}, "Every stage in states.csv is blank"),
        ({**REWIND, "stages": []}, "1 correction for which states.csv has no correct stage"),
        ({**REWIND, "stages": [(0, "model"), (4, "rewind"), (5, "")]}, "1 correction"),
        ({"log": [{"type": "correction", "action": "accept"}]}, "1 correction"),
        (REWIND, ""),
        ({"stages": [(0, "")]}, ""),
        ({"stages": [(0, ""), (8, "home")]}, ""),
        ({**REWIND, "stages": [], "log": REWIND["log"][:1]}, ""),
    ],
)
def test_stages_that_were_not_recorded_are_a_finding(project, run, said):
    write_run(project.runs, **run)
    found = [f["message"] for f in project.row()["findings"] if f["code"] == "stages_missing"]
    assert [said in message for message in found] == [True] * bool(said)


def test_stages_that_only_the_readings_name_are_a_finding(project):
    edit(write_run(project.runs) / "recording/states.csv", "9.0000,actual,", "9.0000,actual,Home")
    assert "'home'" in project.row()["findings"][0]["message"]


def changes(project, **options):
    return re.sub(
        r"(<[^>]*>|\s)+", " ", render("report/changes.html", dataset=project.build(**options).dataset, key="")
    )


def test_nothing_has_changed_is_said_only_when_it_is_so(built):
    assert "Nothing has changed" in changes(built)
    (built.b / "pi05_b.json").rename(built.b / "pi05_c.json")
    run = built.b.rename(built.runs / "pi05_c")
    assert "pi05_c: name pi05_b pi05_c" in changes(built)
    set_result(run, task="片付け")
    assert re.search("pi05_c: task pick up .* 片付け", changes(built))
    set_result(run, task="片付け", policy="ckpt-2")
    assert "pi05_c: policy none ckpt-2" in changes(built)
    edit(run / "recording/states.csv", ",actual,,0.0,", ",actual,,0.1,")
    assert "pi05_c: files as they were changed" in changes(built)
    decide(corrnb.open_dataset("mine"), "pi05_c", "accept")
    assert "pi05_c: decisions" in changes(built)
    (built.episodes / "pi05_c/frames/000003.jpg").unlink()
    assert "pi05_c: episode as it was built again" in changes(built)
    assert "Nothing has changed" in changes(built)


def test_a_report_that_a_later_build_has_outdated_says_so(built):
    def reported(**options):
        return Report(built.build(report_detail=0, **options).dataset).save()

    files = [page := reported(), page.with_suffix(".ipynb")]
    nbformat.write(nbformat.v4.new_notebook(), files[1])
    built.build(report_detail=0)
    assert not any("out of date" in path.read_text() for path in files)
    for task in ("one", "two"):
        built.build(task=task, report_detail=0)
    assert [path.read_text().count("This report is out of date") for path in files] == [1, 1]
    nbformat.validate(nbformat.read(files[1], 4))
    assert "out of date" not in reported(task="two").read_text()
