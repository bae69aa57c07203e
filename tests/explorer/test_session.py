import json
import os
import re
import shutil
import sys
import time

import cv2
import numpy as np
import pytest
from building.survival import wait_for
from support import (
    KIT,
    REWIND,
    ROOT,
    barcode,
    barcoded,
    codes,
    command,
    edit,
    set_result,
    snapshot,
    write_run,
    write_video,
)

import corrnb
from corrnb.dataset.review import decide
from corrnb.explorer import findings, runs, steps
from corrnb.explorer.session import Session
from corrnb.settings.load import load_settings


@pytest.fixture
def ask(built):
    session = Session(built.dataset)

    def ask(question, error="", **details):
        answer = session.answer(question, **details)
        assert error in answer["error"] if error else "error" not in answer, answer
        json.dumps({**answer, "pictures": None}, allow_nan=False)
        return answer

    yield ask
    session.close()


def frame(ask, run, view, step):
    while not (answer := ask("pictures", run=run, view=view, steps=[step]))["about"][0]["exact"]:
        pass
    return barcode(cv2.imdecode(np.frombuffer(answer["pictures"][0], np.uint8), cv2.IMREAD_COLOR))


def make_older(episode):
    meta = json.loads((episode / "meta.json").read_text())
    del meta["corrnb_format"]
    (episode / "meta.json").write_text(json.dumps(meta))
    for name in ("steps.npz", "build.json"):
        (episode / name).unlink()


def test_looking_and_trying_change_no_file(built, ask):
    before = snapshot(built.path)
    views = ask("details", run="pi05_a")["views"]
    (seam,) = views["episode"]["seams"]
    assert views["episode"]["t"][seam] == pytest.approx(5.05, abs=0.06)
    assert frame(ask, "pi05_a", "episode", seam + 10) in (90, 91, 92)
    assert frame(ask, "pi05_a", "raw", 30) == 45 and views["raw"]["fate"][30] == 1  # Undone.
    ahead = ask("pictures", run="pi05_a", view="raw", steps=[32, 34, 36])["about"]
    assert all(about["frame"] == about["step"] * 1.5 for about in ahead if about["exact"]) and ahead[0]["step"] == 32
    ask("trim", run="pi05_a", values={"creep_threshold": "3"})
    ask("cut", run="pi05_a", start=7, end=8, values={})
    ask("trim_all", values={"creep_threshold": "3"}, start=0)
    ask("pictures", "no step -1", run="pi05_a", view="raw", steps=[-1])
    assert snapshot(built.path) == before


def total_tried(ask, values):
    parts = [ask("trim_all", values=values, start=0)]
    while parts[-1]["done"] < parts[-1]["of"]:
        parts.append(ask("trim_all", values=values, start=parts[-1]["done"]))
    return sum(part["episodes"] for part in parts), sum(sum(part["tried"]) for part in parts)


def build_by_button(ask, values):
    ask("build", tried=values)
    wait_for(lambda: ask("progress")["status"] is not None)
    assert ask("progress")["status"] == 0, ask("progress")
    totals = ask("overview")["totals"]
    return totals["episodes"], totals["steps"]


def test_a_trial_of_thresholds_says_what_a_build_then_keeps(built, ask):
    values = {"creep_threshold": "3", "guard_after": 0.2}
    one = ask("trim", run="pi05_a", values=values)
    row = built.row(**values)
    assert one["tried"] == (row["model_steps"], row["correct_steps"]) != one["now"]
    assert one["fates"]["raw"] == ask("details", run="pi05_a")["views"]["raw"]["fate"]


def rename(run, name):
    (run / f"{run.name}.json").rename(run / f"{name}.json")
    run.rename(run.with_name(name))


def short_video(project):
    run = write_run(project.runs, "pi05_c")
    write_video(run / "recording/top.mp4", map(barcoded, range(20)))
    assert not project.row("pi05_c")["used"]


def reject(project):
    decide(corrnb.open_dataset("mine"), "pi05_a", "reject")


CHANGES = {
    "a rejection is pending": reject,
    "a cut is pending": lambda project: decide(corrnb.open_dataset("mine"), "pi05_b", "cut", start=2, end=6),
    "a rejected run was renamed": lambda project: (reject(project), rename(project.a, "pi05_z")),
    "a run was renamed": lambda project: rename(project.a, "pi05_z"),
    "a run was recorded": lambda project: write_run(project.runs, "pi05_c", seconds=9),
    "a run was marked a failure": lambda project: set_result(project.a, outcome="failure"),
    "a recording is gone": lambda project: shutil.rmtree(project.a),
    "an older script wrote an episode": lambda project: make_older(project.episodes / "pi05_a"),
    "a video is too short": short_video,
    "the settings file was edited": lambda project: edit(project.path / "settings.ini", "96", "96\nfps = 5"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_total_of_a_trial_is_that_of_the_next_build(built, ask, change):
    ask("overview")
    CHANGES[change](built)
    promised = total_tried(ask, {"creep_threshold": 3})
    totals = built.build(creep_threshold=3).totals
    assert promised == (totals["episodes"], totals["steps"])


def test_runs_that_become_too_short_count_for_nothing_and_can_come_back(built, ask):
    harsh = {"creep_threshold": 1000, "guard_before": 0, "guard_after": 0}
    assert ask("trim", run="pi05_a", values=harsh)["leftOut"] == "too_few_steps" and total_tried(ask, harsh) == (0, 0)
    usual = ask("overview")
    assert built.build(**harsh).totals["steps"] == 0
    assert total_tried(ask, usual["trimming"]) == (2, usual["totals"]["steps"])


def test_the_button_and_the_saved_file_both_keep_the_flags_of_the_last_build(built, ask):
    shipped = (ROOT / "settings.ini").read_text().replace("corr_v1", "mine").replace("outputs", "outputs\nreport = no")
    (built.path / "settings.ini").write_text(shipped)
    built.build(trim_mid_idle=False, fps=20, task="タオルを畳む #2", state_names=list("abcdefg"))
    values = {"idle_threshold": "1.2", "longest_pause": "0.5"}
    assert total_tried(ask, values) == build_by_button(ask, values)
    before = snapshot(built.episodes)
    ask("save", values=values)
    assert ask("unsaved", values=values)["lines"] == {}
    assert set(shipped.splitlines()) < set((built.path / "settings.ini").read_text().splitlines())
    result = corrnb.build("mine")
    assert set(result.done.values()) == {"unchanged"} and snapshot(built.episodes) == before
    assert not result.dataset.settings.trim_mid_idle


def origins(ask, values):
    return {row.pop("name"): tuple(row.values()) for row in ask("unsaved", values=values)["origins"]}


def test_what_was_meant_for_one_build_does_not_last(built, ask):
    file = built.path / "settings.ini"
    file.write_text("[corrnb]\nreport = no\n")
    write_run(built.runs, "pi05_unlogged", **{**REWIND, "log": []})
    assert built.row("pi05_unlogged", checks="warn", run="pi05_unlogged", force=True)["used"]
    assert origins(ask, {"creep_threshold": 3}) == {
        "image_side": ("96", "last build", None),
        "creep_threshold": ("3.0", "tried", "0.3"),
        "checks": ("fail", "default", "warn"),
    }
    assert build_by_button(ask, {"creep_threshold": 3, "trim_mid_idle": False})[0] == 2
    assert "2 built, 1 withdrawn" in "".join(ask("progress")["said"])
    assert ask("overview")["trimming"].items() >= {"creep_threshold": 0.3, "trim_mid_idle": True}.items()

    file.write_text("[corrnb]\nreport = no\ncreep_threshold = 1\n[mine]\nImage Side = 640\n")
    assert origins(ask, {}) == {
        "image_side": ("640", "settings.ini", "96"),
        "creep_threshold": ("1.0", "settings.ini", "3.0"),
        "trim_mid_idle": ("true", "default", "false"),
    }
    build_by_button(ask, ask("overview")["trimming"])
    assert corrnb.open_dataset("mine").settings.for_episodes() == load_settings("mine").for_episodes()


def test_a_flag_that_overrode_the_file_lasts_until_the_file_is_saved_again(built, ask):
    built.build(image_side=64)
    assert origins(ask, {})["image_side"] == ("64", "last build", None)
    os.utime(built.path / "settings.ini", (time.time() + 5,) * 2)
    assert origins(ask, {})["image_side"] == ("96", "settings.ini", "64")


def test_after_saving_a_build_without_flags_finds_the_same_runs(built, monkeypatch):
    built.runs.rename(built.path / "day #1")
    (built.path / "outputs").rename(built.path / "drive")
    first = built.build(runs_root="day #1", data_root="drive", run_pattern="pi05_?")
    session = Session(first.path)
    lines = session.answer("unsaved", values={})["lines"]
    assert lines == {"data_root": "drive", "runs_root": '"day #1"', "run_pattern": "pi05_?"}
    assert "error" not in session.answer("save", values={})
    again = corrnb.build("mine", report=False)
    assert again.path == first.path and again.done == {"pi05_a": "unchanged", "pi05_b": "unchanged"}


def test_a_failed_run_cannot_be_accepted_by_way_of_a_rejection(built, ask):
    set_result(built.a, outcome="failure")
    built.build()
    for run in ("pi05_a", "pi05_b"):
        ask("decide", run=run, action="reject", note="")
    for _ in ("pending", "built"):
        assert "cannot bring it back" in ask("details", run="pi05_a")["whyNotAccept"]
        assert ask("details", run="pi05_b")["whyNotAccept"] == ""
        with pytest.raises(corrnb.Refusal, match="outcome=failure"):
            decide(corrnb.open_dataset("mine"), "pi05_a", "accept")
        built.build()
    ask("decide", run="pi05_b", action="accept", note="")
    assert built.row("pi05_b")["used"]


@pytest.mark.parametrize("had_an_episode", [True, False])
def test_a_recording_that_cannot_be_read_is_named_once(built, ask, had_an_episode):
    run = built.a if had_an_episode else write_run(built.runs, "pi05_c", seconds=4)
    (run / "recording/states.csv").write_bytes(b"torn")
    assert not had_an_episode or "states.csv" in ask("details", run=run.name)["notices"][0]
    built.build()
    shown = ask("details", run=run.name)
    texts = [shown["reason"], *shown["notices"], *(finding["message"] for finding in shown["findings"])]
    assert sum("states.csv" in text for text in texts) == 1


def test_saving_makes_the_settings_file_where_there_is_none(built, ask):
    (built.path / "settings.ini").unlink()
    built.build()
    ask("save", values={"trim_mid_idle": False})
    assert (built.path / "settings.ini").read_text().strip() == "[mine]\ntrim_mid_idle = false\nimage_side = 96"


def test_the_button_finds_runs_that_were_named_from_another_folder(built, ask, monkeypatch):
    (built.path / "settings.ini").write_text("[corrnb]\nreport = no\n")
    built.runs.rename(built.path / "day 1")
    built.build(runs_root="day 1")
    monkeypatch.chdir(built.path / "outputs")
    write_run(built.path / "day 1", "pi05_c", seconds=9)
    assert build_by_button(ask, {})[0] == 3


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[mine]",
        "[MINE]\r\nCreep Threshold: '2' ; mine\r\n[other]\r\ncreep_threshold = 5\r\n",
        "[mine] # ours\nfps = 10\n\t; not creep_threshold = 9\n    creep_threshold = 2\n\n\n",
        "[corrnb]\n  creep_threshold = 2\n# タオルを畳むときの設定です\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp932"])
def test_saving_keeps_every_comment_and_every_other_section(built, ask, text, encoding):
    file = built.path / "settings.ini"
    file.write_bytes(text.encode(encoding))
    other = load_settings("other")
    ask("save", values={"creep_threshold": "0,7"})
    assert load_settings("mine").creep_threshold == 0.7 and load_settings("other") == other
    assert all(comment.strip() in file.read_text() for comment in re.findall("[#;].*", text))
    others = [line for line in text.splitlines() if not re.match(r"\s*creep.threshold\W+2", line, re.IGNORECASE)]
    assert [line for line in file.read_text().splitlines() if line in others][: len(others)] == others


@pytest.mark.parametrize("values, cause", [({"pause_kept": 4}, "above longest_pause"), ({"guard_after": ""}, "number")])
def test_thresholds_that_a_build_refuses_are_refused(ask, values, cause):
    ask("trim", cause, run="pi05_a", values=values)


@pytest.mark.parametrize("start, end", [(6, 7.5), (1, 2.5)])  # The second runs into the undone stretch.
def test_a_cut_leaves_the_jump_that_was_shown(built, ask, start, end):
    shown = ask("cut", run="pi05_a", start=start, end=end, values={})
    ask("decide", run="pi05_a", action="cut", note="", start=start, end=end)
    row = built.row()
    (jump,) = (finding for finding in row["findings"] if finding["code"] == "seam_jump")
    assert (row["steps"], jump["severity"]) == (shown["after"], "warn") and shown["seam"]["warns"]
    assert (jump["value"], jump["t"]) == pytest.approx((shown["seam"]["excess"], shown["seam"]["times"][1]), abs=1e-3)
    assert len(shown["pictures"]) == 2


def test_a_cut_that_is_impossible_or_takes_everything_says_so(ask):
    ask("cut", "between 0 and 10.0 s", run="pi05_a", start=50, end=60, values={})
    assert ask("cut", run="pi05_a", start=0, end=10, values={})["reason"] == "too_few_steps"


def test_left_out_runs_can_be_seen_and_a_failed_check_accepted(built, ask):
    write_run(built.runs, "pi05_unlogged", **{**REWIND, "log": []})
    write_run(built.runs, "pi05_failed", seconds=4, result={"outcome": "failure"})
    built.build()
    for run in ("pi05_unlogged", "pi05_failed"):
        assert list(ask("details", run=run)["views"]) == ["raw"] and frame(ask, run, "raw", 20) == 30
    ask("decide", "no failed check", run="pi05_failed", action="accept", note="")
    ask("decide", run="pi05_failed", action="cut", note="", start=1, end=2)
    assert ask("details", run="pi05_failed")["views"]["raw"]["fate"][15] == 5  # Cut.
    ask("decide", run="pi05_unlogged", action="accept", note="fine")
    assert set(runs(built.dataset).query("pending").run) == {"pi05_unlogged", "pi05_failed"}
    assert codes(built.row("pi05_unlogged"))["rewind_unlogged"] == "warn"
    assert "episode" in ask("details", run="pi05_unlogged")["views"] and not runs(built.dataset).pending.any()


def test_undo_takes_the_decision_that_was_shown_though_the_file_has_changed(built, ask):
    ask("decide", run="pi05_a", action="reject", note="first")
    stamp = ask("decide", run="pi05_b", action="reject", note="second")["stamp"]
    (shown,) = ask("details", run="pi05_b")["decisions"]
    assert command("corrnb", "review", "--dataset", "mine", "--undo", 1, cwd=built.path).returncode == 0
    assert ask("stamp")["stamp"] != stamp
    ask("undo", stored=shown["stored"])
    ask("undo", "no longer", stored=shown["stored"])
    assert json.loads((built.dataset / "review.json").read_text())["decisions"] == []


def test_a_damaged_review_file_is_reported_and_never_overwritten(built, ask):
    (built.dataset / "review.json").write_text("{oops")
    assert "review.json cannot be read" in ask("overview")["notices"][0]
    ask("details", run="pi05_a")
    ask("decide", "Repair its JSON", run="pi05_a", action="reject", note="")
    assert (built.dataset / "review.json").read_text() == "{oops"


def test_an_older_episode_has_unknown_seams(built, ask):
    make_older(built.episodes / "pi05_a")
    built.build()
    details = ask("details", run="pi05_a")
    assert details["views"]["episode"]["seams"] is None and len(details["views"]["raw"]["seams"]) == 2
    assert "seams are unknown" in details["notices"][0] and "--force" in details["cutWarning"]
    assert frame(ask, "pi05_a", "episode", 10) == 15
    assert ask("trim_all", values={}, start=0)["done"] >= 1
    table = steps(built.dataset).set_index("run")
    assert table.seam["pi05_a"].isna().all() and table.seam["pi05_b"].notna().all()


def test_an_episode_outlives_its_recording(built, ask):
    shutil.rmtree(built.a)
    details = ask("details", run="pi05_a")
    assert set(details["views"]) == {"episode", "raw"} and "withdraws" in details["cutWarning"]
    assert frame(ask, "pi05_a", "episode", 10) == 15
    ask("pictures", "is not at", run="pi05_a", view="raw", steps=[3])
    trial = ask("trim", run="pi05_a", values={"creep_threshold": 3})
    assert trial["tried"] == trial["now"]


def test_an_interrupted_build_is_named_and_what_it_left_is_shown(built, ask):
    (built.dataset / ".building").mkdir()
    shutil.rmtree(built.episodes / "pi05_b")
    assert list(ask("details", run="pi05_b")["views"]) == ["raw"]
    for name in ("index.json", "dataset.json"):
        (built.dataset / name).unlink()
    overview = ask("overview")
    assert "interrupted" in overview["notices"][0] and overview["verdict"] is None
    assert [row["run"] for row in overview["runs"]] == ["pi05_a"] and frame(ask, "pi05_a", "episode", 10) == 15


def test_damaged_and_vanished_files_are_named(built, ask):
    (built.episodes / "pi05_a/steps.npz").write_bytes(b"torn")
    (built.episodes / "pi05_b/frames/000003.jpg").unlink()
    assert "steps.npz cannot be read" in ask("details", run="pi05_a")["notices"][0]
    ask("pictures", "000003.jpg", run="pi05_b", view="episode", steps=[3])
    shutil.rmtree(built.dataset)
    ask("overview", "is gone")


def test_the_tables_agree_with_the_files(built):
    write_run(built.runs, "pi05_unlogged", **{**REWIND, "log": []})
    index = built.build().index
    table, arrays = steps("mine", "pi05_a"), np.load(built.episodes / "pi05_a/episode.npz")
    assert np.array_equal(table.filter(like="state_"), arrays["state"])
    assert np.array_equal(table.filter(like="action_"), arrays["actions"])
    assert table.seam.sum() == 1 and (table.stage == "correct").sum() == index["pi05_a"]["correct_steps"]
    assert steps("mine").groupby("run").size().to_dict() == runs("mine").set_index("run").steps.dropna().to_dict()
    assert runs("mine").run[0] == "pi05_unlogged"
    assert set(findings("mine").query("run == 'pi05_unlogged'").code) == set(codes(index["pi05_unlogged"]))
    with pytest.raises(corrnb.Refusal, match="left out: check:rewind_unlogged"):
        steps("mine", "pi05_unlogged")


def test_without_the_lab_extra_there_are_tables_and_a_hint(built):
    script = (
        "import sys; sys.modules['anywidget'] = sys.modules['ipywidgets'] = None\n"
        "import corrnb.explorer; print(len(corrnb.explorer.runs('mine'))); corrnb.explore('mine')"
    )
    done = command(sys.executable.rpartition("/")[2], "-c", script, cwd=built.path)
    assert done.stdout == "2\n" and "pip install 'anywidget" in done.stderr


def test_the_notebook_says_how_to_build_a_dataset_that_is_not_there(project):
    done = command("papermill", ROOT / "nbs/explore.ipynb", cwd=project.path)
    assert done.returncode == 2 and "corrnb build --dataset corr_v1" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.skipif(not KIT.exists(), reason="needs the conformance kit")
def test_real_recordings_show_the_same_frames_in_both_views(project):
    dataset = project.build(runs_root=KIT / "real/runs").dataset
    session = Session(dataset.path)
    assert len(dataset.episodes()) == 4
    for episode in dataset.episodes():
        step = episode.meta["steps"] * 2 // 3
        question = {"run": episode.stem, "view": "raw", "steps": [int(episode.timeline().kept[step])]}
        while not (raw := session.answer("pictures", **question))["about"][0]["exact"]:
            pass
        built = cv2.imread(str(episode.frame(step)))
        picture = cv2.imdecode(np.frombuffer(raw["pictures"][0], np.uint8), cv2.IMREAD_COLOR)
        assert raw["about"][0]["frame"] == episode.extras()["source_frame"][step]
        assert cv2.absdiff(cv2.resize(picture, built.shape[1::-1], interpolation=cv2.INTER_AREA), built).mean() < 5
