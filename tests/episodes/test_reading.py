"""Runs as people save them, the reasons for leaving one out, and the limits."""

import json
import random
import re
import shutil

import numpy as np
import pytest
from support import REWIND, T0, edit, set_result, write_run

from corrnb.building.plan import make_plan
from corrnb.reasons import LeftOut
from corrnb.recording import layout
from corrnb.recording.run import read_run
from corrnb.settings.load import with_values
from corrnb.settings.values import Settings

STATES, FRAMES, LOG = "recording/states.csv", "recording/top_frame_log.csv", "log.jsonl"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("runs"), **REWIND)


@pytest.fixture
def run(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / clean.name)


def outcome(run, **values):
    settings = with_values(Settings(), values, "the test")
    try:
        plan = make_plan(read_run(run, settings), settings)
    except LeftOut as reason:
        return str(reason)
    timeline = plan.timeline
    return (
        (timeline.state[timeline.kept].tolist(), plan.pairing.frames.tolist())
        if str(plan.reason) == "ok"
        else str(plan.reason)
    )


def shuffled(text, seed):
    header, *rows = text.splitlines()
    random.Random(seed).shuffle(rows)
    return "\n".join([header, *rows])


SAVED = {
    "utf-16": lambda text: text.encode("utf-16"),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
    "quoted": lambda text: re.sub(r"[^,\n]+", lambda cell: f'"{cell[0]}"', text),
    "capitals": lambda text: text.upper().replace(",", " , "),
    "title": lambda text: "Run, Monday\n\n" + text.replace("\n", "\n,,\n"),
    "comments": lambda text: text.replace("\n", "\n# checked, twice\n", 1),
    "index column": lambda text: "".join(f"{n or ''},{line}\n" for n, line in enumerate(text.splitlines())),
    "j1 to j6": lambda text: text.replace("j0,j1,j2,j3,j4,j5", "j1,j2,j3,j4,j5,j6"),
    "words": lambda text: text.replace("ts", "timestamp").replace(",,,,,,,1", ",,,,,,,close"),
    **{f"shuffled {seed}": lambda text, seed=seed: shuffled(text, seed) for seed in range(20)},
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_saved_another_way_gives_the_clean_result(clean, run, way):
    for name in (STATES, FRAMES):
        saved = SAVED[way]((run / name).read_text())
        (run / name).write_bytes(saved.encode() if isinstance(saved, str) else saved)
    assert outcome(run) == outcome(clean) and not isinstance(outcome(run), str)


@pytest.mark.parametrize(
    "save",
    [
        lambda log: json.dumps(log, indent=2),
        lambda log: "".join(f"{json.dumps(record)},\n" for record in log),
        lambda log: "\n".join(json.dumps(r, indent=2).upper() for r in log[::-1]),
    ],
)
def test_a_reformatted_log_gives_the_clean_result(clean, run, save):
    (run / LOG).write_text(save(REWIND["log"]))
    assert outcome(run) == outcome(clean)


def test_other_names_are_refused_until_they_are_mapped(clean, run):
    edit(run / STATES, "ts,event_type,stage,j0,j1,j2,j3,j4,j5", "when,event_type,stage,a,b,c,d,e,f")
    edit(run / STATES, "stage,correct", "stage,teleop")
    edit(run / LOG, "segment_start_ts", "from")
    assert re.match(r"unreadable:log.jsonl \(line 1: .*'from'.*rewind_start_key", outcome(run))
    assert re.match(r"unreadable:states.csv.*'when'.*time_column", outcome(run, rewind_start_key="from"))
    mapped = {"time_column": "when", "joints": "a,b,c,d,e,f", "words": "Teleop:correct", "rewind_start_key": "from"}
    assert outcome(run, **mapped) == outcome(clean)


@pytest.mark.parametrize("joints", [5, 7])
def test_no_joint_is_dropped_or_invented(tmp_path, joints):
    run = write_run(tmp_path, joints=joints)
    assert re.match("unreadable:states.csv.*joints", outcome(run))
    assert np.shape(outcome(run, joints=joints)[0])[1] == joints + 1


def keep_rows(path, count):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[: count + 1]))


FAULTS = [
    ("missing:pi05_a.json", lambda run: (run / "pi05_a.json").unlink()),
    ("no_recording", lambda run: edit(run / "pi05_a.json", "true", "false")),
    ("outcome=failure", lambda run: set_result(run, outcome="failure")),
    ("missing:top.mp4", lambda run: (run / "recording/top.mp4").unlink()),
    ("rewind_unfinished x1", lambda run: edit(run / LOG, '"rewind",', '"rewind", "finished": false,')),
    ("too_few_joint_samples", lambda run: keep_rows(run / STATES, 19)),
    ("recording_status=None", lambda run: (run / "recording/top_meta.json").write_text("{")),
    ("too_few_frames", lambda run: keep_rows(run / FRAMES, 9)),
    ("overlap_too_short", lambda run: edit(run / FRAMES, ",18000000", ",18000001")),
    (
        "too_few_steps",
        lambda run: edit(run / LOG, str(T0 + 5), str(T0 + 50), 1) or edit(run / LOG, str(T0 + 2), str(T0)),
    ),
]


def test_the_first_rule_that_fails_gives_the_reason(run):
    for reason, spoil in reversed(FAULTS):
        spoil(run)
        assert outcome(run).split(" (")[0] == reason


@pytest.mark.parametrize(
    "name, old, new, expected",
    [
        (STATES, f"{T0 + 1:.4f},actual", "0,actual", r"line 23: the time 0 is far"),
        (FRAMES, f"{T0 + 1:.4f}", f"{1000 * (T0 + 1):.0f}", r"line 17: the time 1800000001000 is far"),
        (STATES, f"{T0 + 1:.4f},actual", "noon,actual", r"line 23: ts is 'noon'"),
        (STATES, f"{T0 + 1:.4f},actual", f"{T0 + 1:.4f},actual,1,2,3", r"line 23: 13 cells"),
        (STATES, f"{T0 + 1:.4f},actual", f'"{T0 + 1:.4f},actual', r"line 23: unexpected end"),
        (STATES, f"{T0 + 1:.4f},actual", "#DIV/0!,actual", r"line 23: ts is '#DIV/0!'"),
        (STATES, ",,,,,,,1", ",,,,,,,100", "gripper command '100'.*words"),
        (STATES, ",actual,", ",reading,", "'reading'.*words"),
        (FRAMES, "\n100,", "\n3,", "frame 3 is logged at two times"),
        (FRAMES, "\n100,", "\n-1,", "no position"),
        (LOG, str(T0 + 2), str(T0 + 9), "line 1: the rewind ends before it starts"),
        (LOG, str(T0 + 2), "0", "far from the recording"),
        (LOG, '"accept"', '"maybe"', "line 2: .*'maybe'.*words"),
        (LOG, '"accept"', "[" * 5000, "line 2: it nests deeper"),
        (LOG, '"accept"', "1" * (layout.MAX_LINE + 1), "line 2: it is over the limit"),
        (FRAMES, "\n100,", "\n" * layout.MAX_ROWS + "100,", "over the limit of 2,000,000 rows"),
        ("pi05_a.json", "}", "", "line 1: Expecting"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_its_line_and_cause(run, name, old, new, expected):
    edit(run / name, old, new)
    assert re.match(rf"unreadable:{name.split('/')[-1]} \(.*{expected}", outcome(run))


def test_times_that_a_spreadsheet_rounded_are_refused(run):
    (run / STATES).write_text(re.sub(r"(?m)^(\d+)\.\d+", r"\1", (run / STATES).read_text()))
    assert "spreadsheet has rounded" in outcome(run)


def test_milliseconds_are_refused_until_they_are_set(clean, run):
    for name in (STATES, FRAMES, LOG):
        (run / name).write_text(
            re.sub(r"18\d{8}\.\d+", lambda t: f"{1000 * float(t[0]):.1f}", (run / name).read_text())
        )
    assert "time_units" in outcome(run)
    assert outcome(run, time_units="ms")[0] == outcome(clean)[0]


@pytest.mark.parametrize("name", [STATES, FRAMES, LOG, "pi05_a.json", "recording/top_meta.json"])
def test_a_mangled_file_never_crashes_the_reader(run, name):
    rng, original, seen = random.Random(name), (run / name).read_bytes(), set()
    pieces = [
        b"",
        b'"',
        b",",
        b"\n",
        b"\0",
        b"\xff",
        b"-",
        b"e99",
        b"nan",
        b"inf",
        b"{",
        b"[",
        b"null",
        b";",
        b"9" * 30,
    ]
    for _ in range(150):
        data = bytearray(original)
        for _ in range(rng.choice([1, 1, 3, 20])):
            at = rng.randrange(min(len(data) + 1, rng.choice([60, 10**6])))
            data[at : at + rng.choice([0, 1, 8, 400])] = rng.choice(pieces)
        (run / name).write_bytes(data)
        result = outcome(run)
        seen.add(type(result))
        assert isinstance(result, str) or np.isfinite(result[0]).all()
    assert str in seen
