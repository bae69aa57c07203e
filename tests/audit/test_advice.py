"""What a report shows of all episodes, and the commands with which it ends."""

import html
import json
import re
import shlex
import shutil

import cv2
import numpy as np
import pytest
from episodes.test_retries import cut, episode
from lerobot_data import columns, origins, write_lerobot
from lerobot_faults import FRONT, WRIST, with_a_hole
from support import REWIND, barcode, write_run

import corrnb
from corrnb.cli.main import main
from corrnb.cli.terminal import wrapped
from corrnb.dataset.review import RunDecisions
from corrnb.lerobot import layout
from corrnb.reasons import as_note, finding
from corrnb.report.advice import advised
from corrnb.report.detail import subject_of
from corrnb.report.report import Report
from corrnb.report.sheet import sheet_strip
from corrnb.report.verdict import concerns, notes, verdict

QUIET = {"report": False, "progress": False}


def pasted(dataset):
    """Run the commands at the end of a report, and give their verbs."""
    page = str(Report(dataset, workers=1).next.html)
    lines = html.unescape(re.search(r"<pre.*?>(.*)</pre>", page, re.DOTALL)[1]).splitlines()
    commands = [shlex.split(line) for line in lines]
    for words in commands:
        assert words[0] == "corrnb" and main(words[1:]) == 0, words
    return [words[1] for words in commands]


@pytest.fixture
def quiet(project):
    (project.path / "settings.ini").write_text("[corrnb]\nreport = false\n")
    return project


def test_the_commands_for_runs_reject_build_with_the_same_options_and_export(quiet):
    runs = quiet.path / "my runs"
    write_run(runs, "pi05_it's $(rewound)", **REWIND)
    write_run(runs, "pi05_plain", seconds=5)
    built = corrnb.build("mine", runs_root=runs, data_root="other drive", image_side=96, progress=False)
    assert pasted(built.dataset) == ["review", "build", "export"]
    (side,) = quiet.path.glob(f"*/exports/*/{layout.SIDE_FILE}")
    assert [one["run"] for one in json.loads(side.read_text())["episodes"]] == ["pi05_plain"]
    assert pasted(corrnb.open_dataset(built.path)) == ["export"]


def test_the_commands_for_a_source_bring_back_a_failed_episode_with_its_options(quiet):
    checked = corrnb.check(with_a_hole("their data"), trim="none", progress=False)
    assert checked.totals["episodes"] == 1 and pasted(checked.dataset) == ["review", "clean"]
    rows = [row for number, row in origins(quiet.path / "outputs/exports/their_data-clean") if number]
    assert {0, 190, 210} <= set(rows) and not {200, 201, 202} & set(rows)


def test_the_clean_that_is_advised_does_without_what_is_absent(quiet):
    root = write_lerobot("theirs")
    shutil.rmtree(root / "videos/chunk-000" / WRIST)
    (root / f"videos/chunk-000/{FRONT}/episode_000000.mp4").unlink()
    assert pasted(corrnb.check(root, trim="none", progress=False).dataset) == ["clean"]


def test_notes_and_shared_findings_call_for_no_decision_and_notes_for_no_look():
    def row(*findings):
        return {"run": "a", "used": True, "reason": "ok", "findings": list(findings)}

    warning = finding("seam_scene", "")
    assert advised(row(warning)) == [["--reject", "a", "--note", "seam_scene"]]
    assert advised(row(as_note(warning))) == advised(row(warning | {"shared": True})) == []
    index, info = {"a": row(as_note(warning))}, {"findings": [as_note(finding("outlier_group", ""))]}
    assert verdict(index, info)[1] == "Ready to train." and not concerns(index, info) and len(notes(index, info)) == 2


@pytest.mark.parametrize("measured", [True, False], ids=["a gripper", "only its commands"])
def test_the_sheet_shows_the_first_row_the_grasp_and_the_last(project, measured):
    def own(number):
        both = columns(number)
        return both | {layout.STATE: both[layout.STATE][:, : 6 if measured else 5]}

    root = write_lerobot("theirs", episodes=1, cameras=["front"], columns=own)
    dataset = corrnb.check(root, trim="none", **QUIET).dataset
    jpeg = sheet_strip(subject_of(dataset, "episode_000000", RunDecisions()))
    strip = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    width = (strip.shape[1] + 2) // 3
    assert [barcode(strip[:, at * width : (at + 1) * width - 2]) for at in range(3)] == [0, 93, 269]


def test_a_joint_that_strays_from_its_command_gets_its_own_plot(project):
    def own(number):
        both = columns(number)
        both[layout.ACTION][:, 2] += 25 * number
        return both

    dataset = corrnb.check(write_lerobot("theirs", cameras=[], columns=own), **QUIET).dataset
    assert Report(dataset, workers=1).episodes.html.count('alt="The action over the state"') == 1


def test_clean_cuts_a_retry_when_asked_and_records_and_shows_it(quiet, capsys):
    cut(episode(), cut_retries=False)
    assert "--cut-retries" in Report(corrnb.open_dataset("theirs"), workers=1).next.html
    assert main(["clean", "--from", "theirs", "--out", "out", "--cut-retries", "--set", "report_detail=0"]) == 0
    (made,) = json.loads((quiet.path / "out" / layout.SIDE_FILE).read_text())["episodes"]
    ((start, stop),) = (one["rows"] for one in made["removed"] if one["why"] == "retry")
    assert f"Retries: 1 cut of {stop - start} rows in 1 episode." in capsys.readouterr().out
    shown = Report(corrnb.build("theirs", report_detail=0).dataset, workers=1).sheet.html
    assert f"before the seam, {(start - 1) / 30:.1f} s" in shown and f"after it, {stop / 30:.1f} s" in shown
    assert "retry" not in (corrnb.clean("theirs", "out").copy.path / layout.SIDE_FILE).read_text().replace(
        "retries", ""
    )


def test_a_summary_fits_a_terminal_and_keeps_its_words(project):
    said = str(corrnb.check(with_a_hole("theirs"), **QUIET))
    lines = [line for line in wrapped(said, 79).splitlines() if not line.startswith("Dataset: ")]
    assert max(map(len, lines)) <= 79 and wrapped(said, 79).split() == said.split()
