import json
import shutil
import sys

import cv2
import numpy as np
import pytest
from support import KIT, REWIND, ROOT, barcode, codes, command, snapshot, write_run

import corrnb
from corrnb.explorer import findings, runs, steps
from corrnb.explorer.session import Session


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
    ask("cut", run="pi05_a", start=7, end=8)
    ask("pictures", "no step -1", run="pi05_a", view="raw", steps=[-1])
    assert snapshot(built.path) == before


def test_a_trial_of_thresholds_says_what_a_build_then_keeps(built, ask):
    values = {"creep_threshold": "3", "guard_after": 0.2}
    one, every = ask("trim", run="pi05_a", values=values), [{"done": 0}]
    while every[-1]["done"] < 2:
        every.append(ask("trim_all", values=values, start=every[-1]["done"]))
    index = built.build(**values).index
    assert one["tried"] == [index["pi05_a"]["model_steps"], index["pi05_a"]["correct_steps"]] != one["now"]
    assert one["fates"]["raw"] == ask("details", run="pi05_a")["views"]["raw"]["fate"]
    assert sum(sum(part["tried"]) for part in every[1:]) == sum(row["steps"] for row in index.values())


@pytest.mark.parametrize("values, cause", [({"pause_kept": 4}, "above longest_pause"), ({"guard_after": ""}, "number")])
def test_thresholds_that_a_build_refuses_are_refused(ask, values, cause):
    ask("trim", cause, run="pi05_a", values=values)


@pytest.mark.parametrize("start, end", [(6, 7.5), (1, 2.5)])  # The second runs into the undone stretch.
def test_a_cut_leaves_the_jump_that_was_shown(built, ask, start, end):
    shown = ask("cut", run="pi05_a", start=start, end=end)
    ask("decide", run="pi05_a", action="cut", note="", start=start, end=end)
    row = built.row()
    (jump,) = (finding for finding in row["findings"] if finding["code"] == "seam_jump")
    assert (row["steps"], jump["severity"]) == (shown["after"], "warn") and shown["seam"]["warns"]
    assert (jump["value"], jump["t"]) == pytest.approx((shown["seam"]["excess"], shown["seam"]["times"][1]), abs=1e-3)
    assert len(shown["pictures"]) == 2


def test_a_cut_that_is_impossible_or_takes_everything_says_so(ask):
    ask("cut", "between 0 and 10.0 s", run="pi05_a", start=50, end=60)
    assert ask("cut", run="pi05_a", start=0, end=10)["reason"] == "too_few_steps"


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
    ask("trim", "is not at", run="pi05_a", values={})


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
