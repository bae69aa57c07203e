"""Scripted rounds, whose counts and places of failure are known."""

import html
import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from conftest import Project
from support import T0, barcode, edit, set_result, sweep, write_run

import corrnb
from corrnb.dataset.review import decide
from corrnb.dataset.tallies import tallies
from corrnb.explorer import rounds
from corrnb.export import export_dataset
from corrnb.recording.run import read_logs
from corrnb.report import failures
from corrnb.report.report import Report
from corrnb.report.rounds import Round, compare_rounds, rate_interval
from corrnb.settings.values import Settings
from corrnb.steps.tally import Failure, Tally, tally

TASK = 10  # Seconds that the policy needs when nothing goes wrong.
HOSTILE = "<b>$x^$</b>"


def read_tally(run, settings):
    return tally(read_logs(run, settings), settings)


def script(root, stem, policy, fails=(), ends=None, order=0, stages=True, dither=0, **result):
    """A run that fails at these shares of the task, and that `ends` badly at that one.

    Each failure is rewound by one second of the task in one second. The operator thinks for two, and then takes eight
    over the next second and a half of the task. So the policy drives for `TASK` less half a second for each.
    """
    knots, staged, log = [(0, 0)], [(0, "model")], []
    for share in fails:
        now, done = knots[-1]
        at = share * TASK
        now += at - done
        knots += [(now, at), (now + 1, at - 1), (now + 3, at - 1), (now + 11, at + 0.5)]
        staged += [(now, "rewind"), (now + 1, "wait"), (now + 3, "correct"), (now + 11, "model")] if stages else []
        log.append(
            {"type": "rewind", "segment_start_ts": T0 + now - 1, "end_ts": T0 + now + 1, "reason": f"at {share}"}
        )
        log.append({"type": "correction", "action": "accept", "start_ts": T0 + now + 3, "end_ts": T0 + now + 11})
    now, done = knots[-1]
    last = TASK * (ends or 1)
    knots.append((now + last - done, last))
    knots += [(knots[-1][0] + turn / 2, last - 0.3 * (turn % 2)) for turn in range(1, 2 * dither + 1)]
    times, places = zip(*knots, strict=True)
    result = {"outcome": "failure" if ends else "success", "policy": policy, **result}
    motion = lambda t: sweep(np.interp(t, times, places))  # noqa: E731
    run = write_run(root, stem, seconds=times[-1], stages=staged, gripper=(), log=log, motion=motion, result=result)
    for path in (run / "log.jsonl", *run.glob("recording/*.csv")):  # Each run is a minute after the one before.
        path.write_text(re.sub(r"\b1800000\d{3}", lambda time: str(int(time[0]) + 60 * order), path.read_text()))
    return run


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Three rounds with 6, 4 and 1 interventions. Neither the policies' names nor the runs' are in that order."""
    project = Project(tmp_path_factory.mktemp("rounds"))
    runs = {
        "z": ("one", [0.31, 0.72], None),
        "y": ("one", [0.31, 0.72], 0.9),
        "unlogged": ("one", [0.31], None),
        "no_video": ("one", [0.31], None),
        "dithers": (HOSTILE, [], 0.52),
        "x": (HOSTILE, [0.72], None),
        "rejected": (HOSTILE, [0.72], None),
        "w": (HOSTILE, [0.31], 0.52),
        "unfinished": (HOSTILE, [0.72], None),
        "a": ("last", [], None),
        "bad_camera": ("last", [], None),
        "b": ("last", [0.72], None),
    }
    for order, (name, (policy, fails, ends)) in enumerate(runs.items()):
        said = {"reason": "<i>dropped</i>"} if ends else {}
        script(project.runs, f"pi05_{name}", policy, fails, ends, order, dither=15 * (name == "dithers"), **said)
    (project.runs / "pi05_unlogged/log.jsonl").write_text("")
    (project.runs / "pi05_no_video/recording/top.mp4").unlink()
    (project.runs / "pi05_bad_camera/recording/top_meta.json").write_text('{"status": "error"}')
    edit(project.runs / "pi05_unfinished/log.jsonl", '"type": "rewind"', '"type": "rewind", "finished": false')
    decide(project.build(workers=1).dataset, "pi05_rejected", "reject")
    project.build(workers=1)
    return project


@pytest.fixture
def scripted(project, original):
    shutil.copytree(original.path, project.path, dirs_exist_ok=True)
    return project


def test_scripted_rounds_give_their_counts(original):
    assert sum(row["used"] for row in corrnb.open_dataset(original.dataset).index.values()) == 4
    table = rounds(original.dataset)
    counts = ["successes", "unaided", "interventions"]
    assert list(table) == ["policy", "runs", *counts, *(f"{name}_per_minute" for name in counts)]
    assert table.iloc[:, :5].to_numpy().tolist() == [["one", 4, 3, 0, 6], [HOSTILE, 5, 3, 0, 4], ["last", 3, 3, 2, 1]]
    minutes = np.array([39 - 6 / 2, 30 + 2 * 5.2 + 15 - 4 / 2, 30 - 1 / 2]) / 60
    for name in counts:
        assert table[f"{name}_per_minute"].to_numpy() == pytest.approx(table[name].to_numpy() / minutes, rel=0.005)


def test_the_policy_and_the_reasons_reach_the_index_of_every_run(original):
    index = json.loads((original.dataset / "index.json").read_text())
    assert all(row["policy"] in ("one", HOSTILE, "last") for row in index.values()) and "reasons" not in index["pi05_a"]
    assert index["pi05_z"]["reasons"] == ["at 0.31", "at 0.72"]
    assert index["pi05_w"]["reasons"] == ["at 0.31", "<i>dropped</i>"]


def test_failures_are_placed_where_they_happened_and_shown_there(original):
    dataset = corrnb.open_dataset(original.dataset)
    groups = failures.group_failures(failures.place_failures(dataset, tallies(dataset)), "last")
    counts = [[len(group.of(policy)) for policy in ("one", HOSTILE, "last")] for group in groups]
    assert counts == [[2, 3, 1], [4, 1, 0], [0, 2, 0], [1, 0, 0]]
    for group, place in zip(groups, (72, 31, 52, 90), strict=True):
        assert [one.progress for one in group.failures] == pytest.approx([place] * len(group.failures), abs=3)
    for example in failures._examples(dataset, groups):
        one = groups[example.place[0]].failures[example.place[1]]
        jpegs = failures.example_pictures(example)
        assert bool(jpegs) == (one.run != "pi05_no_video")
        for jpeg in jpegs.values():
            (picture := original.path / "shown.jpg").write_bytes(jpeg)
            assert barcode(picture) == pytest.approx(15 * (one.failure.t - one.tally.began), abs=2.5)


def test_the_report_has_the_rounds_and_the_groups_with_text_as_text(scripted):
    report = Report(corrnb.open_dataset("mine"), workers=1)
    page = " ".join(str(report.dataset.html).split())
    assert HOSTILE not in page and "<i>" not in page and "<i>dropped</i>" in html.unescape(page)
    assert "too few runs to tell" in page and "failures went from 1.2 a run to 0.33" in page
    first, *_ = groups = page.split('class="group"')[1:]
    assert re.findall(r"<td>(\d+ in \d+) runs", first) == ["2 in 4", "3 in 5", "1 in 3"] and "“at 0.72” (6)" in first
    assert [group.count("A failure of group") for group in groups] == [4, 3, 2, 1] and "2 failed runs" in groups[2]


def test_episodes_that_are_videos_are_reported_on_and_so_is_their_export_as_a_source(project):
    script(project.runs, "pi05_a", "one", [0.31])
    script(project.runs, "pi05_b", "two", order=1)
    dataset = project.build(pictures="video", workers=1).dataset
    page = Report(dataset, workers=1).save().read_text()
    assert not list(project.episodes.rglob("*.jpg")) and "could not be drawn" not in page
    assert [page.count(f'alt="{what}') for what in ("A failure", "A seam", "The undone", "The kept")] == [1, 3, 4, 16]

    exported = export_dataset(dataset.path, project.path / "theirs", progress=False).path
    source = corrnb.check(exported, report=False, workers=1).dataset
    assert rounds(source).iloc[:, :5].to_numpy().tolist() == [["one", 1, 1, 0, 1], ["two", 1, 1, 1, 0]]
    page = Report(source, workers=1).save().read_text()
    assert page.count('alt="A failure') == 1 and "could not be drawn" not in page


def test_counts_outlast_the_recordings_and_follow_a_repair(scripted):
    before = rounds("mine")
    for name in ("y", "z"):
        shutil.rmtree(scripted.runs / f"pi05_{name}")
    (scripted.runs / "pi05_x/log.jsonl").unlink()
    assert scripted.row("pi05_z", workers=1)["policy"] == "one" and rounds("mine").equals(before)
    assert "readings of 3 failures are not at hand" in Report(corrnb.open_dataset("mine"), workers=1).dataset.html

    set_result(scripted.runs / "pi05_bad_camera", outcome="failure")
    (scripted.runs / "pi05_w/log.jsonl").write_text('{"type": "rewind"}')
    assert "policy" not in scripted.row("pi05_w", workers=1)
    assert rounds("mine")[["policy", "runs", "successes"]].to_numpy().tolist()[1:] == [
        [HOSTILE, 4, 3],
        ["last", 2, 2],
        ["", 1, 0],
    ]
    assert scripted.row("pi05_bad_camera", policy="last", workers=1)["policy"] == "last" and len(rounds("mine")) == 3


def test_a_dataset_that_noted_no_tallies_is_counted_from_its_logs(scripted):
    before = rounds("mine")
    edit(scripted.dataset / "dataset.json", '"tally"', '"other"')
    assert rounds("mine").equals(before)


def test_a_recorder_that_logs_no_stages_gives_the_same_tally(tmp_path):
    staged, bare = (
        read_tally(script(tmp_path, f"pi05_{stages}", "p", [0.31, 0.72], stages=stages), Settings())
        for stages in (True, False)
    )
    assert staged.interventions == bare.interventions == 2 and staged.seconds == pytest.approx(bare.seconds, abs=0.11)
    assert [one.t - T0 for one in bare.failures] == pytest.approx([one.t - T0 for one in staged.failures], abs=0.06)

    (tmp_path / "pi05_True/recording/states.csv").unlink()
    untimed = read_tally(tmp_path / "pi05_True", Settings())
    both = Round("p", [staged, untimed])
    assert both.count("interventions") == 4 and both.per_minute("interventions") == pytest.approx(2 / (9 / 60))


def test_a_run_that_is_given_up_after_a_rewind_failed_once(tmp_path):
    log = [{"type": "rewind", "segment_start_ts": T0 + 2, "end_ts": T0 + 5}]
    stages = [(0, "model"), (4, "rewind"), (5, "home")]
    run = write_run(tmp_path, seconds=7, stages=stages, log=log, result={"outcome": "failure"})
    assert read_tally(run, Settings()).failures == [Failure(T0 + 4, T0 + 2, "")]


def round_of(policy, interventions, failed=0, aborted=0, seconds=20):
    """A run with each number of interventions, and more runs that had none and did not succeed."""
    run = Tally(policy, "task", "success", True, None, seconds, [], [])
    runs = [replace(run, failures=[Failure(None, None, "")] * count) for count in interventions]
    runs += [replace(run, outcome="failure", failures=[Failure(None, None, "", final=True)])] * failed
    return Round(policy, runs + [replace(run, outcome="aborted", judged=False)] * aborted)


@pytest.mark.parametrize(
    ("before", "after", "headline"),
    [
        (round_of("a", [1] * 10), round_of("b", [1] * 2 + [0] * 8), "b is better than a."),
        (round_of("a", [0] * 10), round_of("b", [0] * 4, failed=6), "b is worse than a."),
        (round_of("a", [1] * 10), round_of("b", [], failed=10), "b is worse than a."),
        (round_of("a", [3] * 10), round_of("b", [], failed=10), "b is better than a in one way and worse in another."),
        (round_of("a", [1] * 10), round_of("b", [1] * 10, seconds=200), "There are too few runs to tell."),
        (round_of("a", [0] * 9 + [20]), round_of("b", [0] * 10), "There are too few runs to tell."),
        (round_of("a", [0] * 10), round_of("b", [0] * 10, aborted=30), "There are too few runs to tell."),
        (round_of("a", [1]), round_of("b", [0]), "There are too few runs to tell."),
        (round_of("a", [0, 1] * 100), round_of("b", [0, 1] * 100), "b and a do about equally well."),
        (round_of("a", [0] * 50, failed=50), round_of("b", [0] * 64, failed=36), "There are too few runs to tell."),
        (round_of("a", [0, 1] * 50), round_of("b", [0, 1] * 50), "There are too few runs to tell."),
        (round_of("a", [0] * 25), round_of("b", [0] * 25), "There are too few runs to tell."),
        (round_of("a", [0] * 50), round_of("b", [0] * 50), "b and a do about equally well."),
        (
            round_of("a", [3] * 20),
            round_of("b", [1] * 16, failed=4),
            "b is better than a in one way, but may be worse in another.",
        ),
        (round_of("a", [1]), round_of("b", [], aborted=3), "There is no way to tell."),
    ],
)
def test_the_verdict(before, after, headline):
    assert compare_rounds(before, after)[1] == headline


def drawn(rng, policy, runs, rate, failing=0.1):
    """Runs with `rate` interventions each, of which some are much harder than others, and some that fail outright."""
    failed = rng.binomial(runs, failing)
    counts = rng.poisson(rate * rng.gamma(2, 0.5, runs - failed))
    return Round(policy, [*map(KINDS.runs.__getitem__, counts.clip(max=30).tolist()), *KINDS.runs[-1:] * failed])


KINDS = round_of("", range(31), failed=1)


@pytest.mark.parametrize("runs", [(10, 10), (15, 60), (100, 100)])
@pytest.mark.parametrize(("rate", "failing"), [(0, 0.5), (0.3, 0.3), (1, 0.1), (2, 0.3)])
def test_equal_policies_are_told_apart_at_most_one_time_in_twenty(runs, rate, failing):
    rng = np.random.default_rng(0)
    pairs = ([drawn(rng, "p", count, rate, failing) for count in runs] for _ in range(500))
    assert np.mean([compare_rounds(*pair)[0] != "" for pair in pairs]) <= 0.05


@pytest.mark.parametrize(("runs", "failing"), [(35, 0), (120, 0.05), (300, 0.45)])
def test_policies_that_differ_by_the_margin_are_called_equal_at_most_one_time_in_twenty(runs, failing):
    rng = np.random.default_rng(0)
    pairs = ([drawn(rng, "p", runs, 0, share) for share in (failing, failing + 0.1)] for _ in range(300))
    assert np.mean(["equally" in compare_rounds(*pair)[1] for pair in pairs]) <= 0.05


def test_a_verdict_without_a_difference_says_how_large_one_may_be():
    few, many = (compare_rounds(*[round_of("p", [0, 1] * pairs)] * 2)[2] for pairs in (20, 100))
    assert few.endswith("their unaided successes may still differ by 20% of the runs.")
    assert "At most, they differ in unaided successes by 10% of the runs, and in failures by 0.25 a run" in many


@pytest.mark.parametrize("runs", [10, 40])
def test_the_interval_of_a_rate_holds_it(runs):
    rng = np.random.default_rng(0)
    intervals = (rate_interval(drawn(rng, "a", runs, 1)) for _ in range(300))
    assert np.mean([low < 0.9 * 3 < high for low, _, high in intervals]) > 0.9


def test_the_runs_that_are_asked_for_do_settle_it():
    sentence = compare_rounds(round_of("a", [1] * 6 + [0] * 4), round_of("b", [1] * 3 + [0] * 7))[2]
    runs = int(re.search(r"about (\d+) runs of each", sentence)[1])
    rng = np.random.default_rng(0)
    pairs = [[round_of("p", rng.binomial(1, share, runs).tolist()) for share in (0.6, 0.3)] for _ in range(200)]
    assert 0.75 < np.mean([compare_rounds(*pair)[0] == "good" for pair in pairs]) < 0.95
