"""Questions from scripted runs, whose frames show their own number."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from lerobot_data import write_lerobot
from support import REWIND, T0, barcode, barcoded, set_result, snapshot, sweep, write_run, write_video

from corrnb import Recorder
from corrnb.api import build
from corrnb.building.experience import experience
from corrnb.cli.main import main
from corrnb.dataset.reader import open_dataset
from corrnb.dataset.review import decide
from corrnb.vqa.make import RULES, held_out

CANCELLED = {
    "stages": [(0, "model"), (2, "correct"), (4, "rewind"), (5, "wait"), (6, "model")],
    "log": [{"type": "correction", "action": "cancel", "start_ts": T0 + 2, "end_ts": T0 + 5}],
    "progress": lambda t: np.interp(t, [0, 4, 5, 6, 100], [0, 4, 2, 2, 96]),
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Runs of 20 s whose gripper is closed from 11 s to 17 s. Two are rewound, and one has a cancelled correction.

    Two shorter ones give no episode: one failed, and one was aborted.
    """
    root = tmp_path_factory.mktemp("data")
    for name, story in {"r1": REWIND, "r2": REWIND, "cancelled": CANCELLED, "clean": {}}.items():
        write_run(root / "runs", f"pi05_{name}", seconds=20, gripper=[(11, 1), (17, 0)], **story)
    set_result(write_run(root / "runs", "pi05_failed", seconds=12), outcome="failure")
    set_result(write_run(root / "runs", "pi05_aborted", seconds=5), outcome="aborted")
    build("d", data_root=root, runs_root=root / "runs", image_side=96, workers=1, report=False, progress=False)
    return root


@pytest.fixture
def root(original, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(original, tmp_path / "data")


def make(root, *options):
    return main(["vqa", "make", "--dataset", "d", "--data-root", str(root), *options])


def written(root):
    return [json.loads((root / "vqa/d" / f"{split}.json").read_text()) for split in ("train", "validation")]


def test_every_answer_is_what_the_script_did_at_the_frame_shown(root):
    before = snapshot(root)
    assert make(root, "--per-answer", "100") == 0
    assert snapshot(root, skip=["vqa"]) == before
    spans = {
        ("gripper_closed", "yes"): [(12, 16.5)],
        ("gripper_closed", "no"): [(0, 10.5), (18, 20)],
        ("about_to_close", "yes"): [(9.5, 10.5)],
        ("about_to_close", "no"): [(0, 8.5)],
        ("about_to_open", "yes"): [(15.5, 16.5)],
        ("about_to_open", "no"): [(12, 14.5)],
        ("about_to_rewind", "yes"): [(2.5, 3.5)],
        ("about_to_rewind", "no"): [(0, 1.5), (7.5, 20)],
    }
    records = sum(written(root), [])
    assert {record["rule"] for record in records} == set(RULES)
    for record in records:
        time, rule, run = record["time"], record["rule"], record["run"]
        assert barcode(root / "vqa/d" / record["image"]) == record["frame"] == round(time * 15)
        resumes = {"pi05_clean": 2, "pi05_cancelled": 6}.get(run, 5)
        if (rule, record["answer"]) == ("about_to_rewind", "yes"):
            assert run in ("pi05_r1", "pi05_r2")
        elif resumes > 2:
            assert not 1.5 < time < resumes + 0.5
        if rule == "progress":
            done, third = time - (resumes - 2) * (time > 2), (22 - resumes) / 3
            assert record["answer"] == RULES[rule].answers[min(int(done / third), 2)]
            assert min(abs(done - third), abs(done - 2 * third)) > 0.3
        else:
            assert any(start <= time <= end for start, end in spans[rule, record["answer"]]), record


def test_answers_are_balanced_and_runs_are_split(root):
    make(root, "--validation", "0.5", "--per-answer", "3")
    train, validation = written(root)
    assert not {record["run"] for record in train} & {record["run"] for record in validation}
    for records in (train, validation):
        counts = Counter((record["rule"], record["answer"]) for record in records)
        for name, rule in RULES.items():
            (count,) = {counts[name, answer] for answer in rule.answers}
            assert 0 < count <= 6


@pytest.mark.parametrize("seed", range(3))
def test_going_to_fail_has_the_labels_of_an_experience_export_and_no_run_is_in_both_splits(root, seed):
    assert make(root, "--experience", "--validation", "0.4", "--per-answer", "100", "--seed", str(seed)) == 0
    train, validation = written(root)
    assert not {record["run"] for record in train} & {record["run"] for record in validation}
    dataset = open_dataset("d", root)
    negative = {
        (one.run, frame) for one in experience(dataset, []) for frame in one.pairings["top"].frames[~one.advantages]
    }
    positive = {(one.stem, frame) for one in dataset.episodes() for frame in one.extras()["source_frame"]}
    failing = {"pi05_r1": (2.45, 4), "pi05_r2": (2.45, 4), "pi05_cancelled": (2.45, 4), "pi05_failed": (8.45, 12)}
    seen = set()
    for records in (train, validation):
        asked = [record for record in records if record["rule"] == "going_to_fail"]
        answers = Counter(record["answer"] for record in asked)
        assert answers["yes"] == answers["no"] > 0
        for record in asked:
            run, time = record["run"], record["time"]
            assert barcode(root / "vqa/d" / record["image"]) == record["frame"] == pytest.approx(15 * time, abs=1)
            assert (run, record["frame"]) in (negative if record["answer"] == "yes" else positive)
            if record["answer"] == "yes":
                assert failing[run][0] <= time <= failing[run][1]
                seen.add(run)
            elif run != "pi05_clean":
                assert not 1.5 < time < 5.5
    assert seen == set(failing)


@pytest.mark.parametrize("share", [0.01, 0.2, 0.5, 0.99])
def test_neither_split_is_empty(share):
    for runs in range(2, 9):
        for rewound in range(runs + 1):
            assert 0 < len(held_out({str(n): n < rewound for n in range(runs)}, share, 0)) < runs


def test_the_seed_decides_and_no_torch_is_needed(root):
    make(root)
    first, records = snapshot(root / "vqa/d"), written(root)
    code = "import sys; sys.modules['torch'] = None; from corrnb.cli.main import main; sys.exit(main())"
    subprocess.run(
        [sys.executable, "-c", code, "vqa", "make", "--dataset", root / "datasets/d", "--out", "again"], check=True
    )
    assert snapshot("again") == first
    assert make(root, "--seed", "1") == 0 and written(root) != records


def test_the_manifests_open_as_a_dataset(root, tokenizer, clip):
    from corrnb.vqa import VQADataset

    make(root)
    dataset = VQADataset(root / "vqa/d/validation.json", tokenizer, clip)
    assert dataset.samples == written(root)[1] and dataset[0]["pixel_values"].shape == (3, 32, 32)


def test_runs_that_cannot_be_trusted_are_named_and_cuts_are_kept_out(root, capsys):
    (root / "runs/pi05_r1/log.jsonl").unlink()
    shutil.rmtree(root / "runs/pi05_r2")
    decide(open_dataset("d", root), "pi05_cancelled", "reject")
    decide(open_dataset("d", root), "pi05_clean", "cut", start=3, end=6)
    assert make(root, "--per-answer", "100") == 0
    printed = capsys.readouterr().out
    for words in (
        "r1: its files have changed",
        "r2: its recording is not at",
        "cancelled: it has been rejected",
        "is empty",
    ):
        assert words in printed
    train, validation = written(root)
    assert train and not validation and not [record for record in train if 2.5 < record["time"] < 6.5]


def test_a_pause_gives_one_picture(root):
    pause = lambda t: np.interp(t, [0, 1, 7, 100], [0, 1, 1, 94])  # noqa: E731
    write_run(root / "runs", "pi05_pause", seconds=20, gripper=[(11, 1)], progress=pause)
    build("d", data_root=root, runs_root=root / "runs", image_side=96, workers=1, report=False, progress=False)
    make(root, "--per-answer", "100")
    rules = [r["rule"] for r in sum(written(root), []) if r["run"] == "pi05_pause" and 1 <= r["time"] <= 7]
    assert max(Counter(rules).values()) == 1


@pytest.mark.parametrize("storage", ["frames", "video"])
def test_the_wrist_camera_shows_the_same_moments(tmp_path, capsys, tokenizer, clip, storage):
    from corrnb.vqa import VQADataset

    recording = write_run(tmp_path / "runs", seconds=20, gripper=[(11, 1), (17, 0)], **REWIND) / "recording"
    write_video(recording / "wrist.mp4", (barcoded(number + 400, (96, 96)) for number in range(301)))
    for ending in ("_frame_log.csv", "_meta.json"):
        shutil.copy(recording / f"top{ending}", recording / f"wrist{ending}")
    settings = {"cameras": "top,wrist", "pictures": storage, "image_side": 96, "workers": 1, "report": False}
    build("d", data_root=tmp_path, runs_root=tmp_path / "runs", progress=False, **settings)

    assert make(tmp_path, "--cameras", "wrist, top") == 0
    records, _ = written(tmp_path)
    assert {record["rule"] for record in records} == set(RULES) - {"about_to_rewind"}
    for record in records:
        wrist, top = (barcode(tmp_path / "vqa/d" / name) for name in record["image"])
        assert wrist - 400 == top == pytest.approx(record["time"] * 15, abs=1)
        if record["rule"] == "gripper_closed":
            assert (record["answer"] == "yes") == (11 < record["time"] < 17)
    assert VQADataset(tmp_path / "vqa/d/train.json", tokenizer, clip)[0]["pixel_values"].shape == (2, 3, 32, 32)

    assert make(tmp_path, "--cameras", "wrist") == 0
    assert [record["image"] for record in written(tmp_path)[0]] == [record["image"][0] for record in records]
    assert make(tmp_path) == 0 and {record["rule"] for record in written(tmp_path)[0]} == set(RULES)
    assert make(tmp_path, "--cameras", "wrist,top", "--experience") == 0
    asked = [record for record in written(tmp_path)[0] if record["rule"] == "going_to_fail"]
    assert {record["answer"] for record in asked} == {"yes", "no"}
    for record in asked:
        assert [barcode(tmp_path / "vqa/d" / name) for name in record["image"]] == [
            400 + record["frame"],
            record["frame"],
        ]
    assert make(tmp_path, "--cameras", "hand") == 2
    assert "no camera 'hand', only 'top', 'wrist'" in capsys.readouterr().err


def test_two_grippers_are_not_asked_about_and_the_main_camera_may_be_any(tmp_path):
    arm = {"joints": ["a", "b", "c"], "grippers": ["left", "right"]}
    with Recorder(tmp_path / "runs/pi05_a", **arm, cameras=["top", "wrist"], fps=20) as recorder:
        for tick in range(301):
            recorder.joints(sweep(tick / 20, 3), tick / 20)
            recorder.frame(barcoded(tick), tick / 20)
            recorder.frame(barcoded(400 + tick), tick / 20, camera="wrist")
        recorder.gripper(True, 4, name="left")
        recorder.gripper(True, 9, name="right")
        recorder.outcome("success")
    build("d", data_root=tmp_path, runs_root=tmp_path / "runs", cameras="wrist", report=False, workers=1, **arm)
    assert make(tmp_path) == 0
    records, _ = written(tmp_path)
    assert {record["rule"] for record in records} == {"progress"}
    assert all(barcode(tmp_path / "vqa/d" / record["image"]) == 400 + record["frame"] for record in records)


def test_a_lerobot_source_is_refused(tmp_path, capsys):
    write_lerobot(tmp_path / "theirs")
    build("d", data_root=tmp_path, source=tmp_path / "theirs", report=False, workers=1)
    assert make(tmp_path) == 2 and "comes from a LeRobot dataset" in capsys.readouterr().err


def test_an_edited_manifest_is_not_overwritten(root, capsys):
    make(root)
    (root / "vqa/d/train.json").write_text("[]")
    before = snapshot(root)
    assert make(root) == 2 and "train.json was edited" in capsys.readouterr().err
    assert snapshot(root) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--validation", "20"], "--validation is 20"),
        (["--margin", "nan"], "--margin is nan"),
        (["--cameras", "top,top"], "each camera once"),
        (["--per-answer", "0"], "--per-answer is 0"),
        (["--out", "data/datasets/d/raw_episodes/q"], "only read"),
        (["--out", "data/runs/pi05_r1"], "only read"),
        (["--dataset", "e"], "There is no dataset"),
    ],
)
def test_mistakes_are_refused(root, capsys, options, message):
    before = snapshot(root)
    assert make(root, *options) == 2 and message in capsys.readouterr().err
    assert snapshot(root) == before


def test_a_dataset_without_its_runs_is_refused(root, capsys):
    shutil.rmtree(root / "runs")
    assert make(root) == 2 and "gives no questions" in capsys.readouterr().err
    assert not (root / "vqa").exists()
