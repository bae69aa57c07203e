"""The user's decisions."""

import json
import random

import pytest
from support import T0, barcode, codes, edit, snapshot

from corrnb import Refusal
from corrnb.cli.main import main
from corrnb.dataset.review import Decision, read_decisions


def review(*words):
    return main(["review", "--dataset", "mine", *map(str, words)])


def test_a_rejection_holds_in_every_build_until_it_is_undone(built, capsys):
    before = snapshot(built.episodes)
    assert review("--reject", "pi05_a", "--note", "café | <b>") == 0
    assert "1. pi05_a: reject  café | <b>" in capsys.readouterr().out
    for options in ({"run": "pi05_b"}, {}, {"force": True}):
        assert built.row(**options)["reason"] == "rejected" and not (built.episodes / "pi05_a").exists()
    assert review("--undo", 1) == 0 and built.row(run="pi05_b")["used"] and snapshot(built.episodes) == before


def test_an_acceptance_covers_the_checks_that_failed_then_and_no_others(built):
    strict = {"joint_gap_warn": 0.01, "joint_gap_fail": 0.01}
    assert built.row(**strict)["reason"] == "check:joint_gap"
    assert review("--accept", "pi05_a") == 0
    row = built.row(force=True, **strict)
    assert row["used"] and codes(row)["joint_gap"] == "warn"
    edit(built.a / "log.jsonl", '"rewind"', '"infer"')
    assert built.row(**strict)["reason"] == "check:rewind_unlogged,seam_jump"


@pytest.mark.parametrize("verdicts", [["--reject", "--accept"], ["--accept", "--reject", "--accept"]])
def test_a_run_that_failed_a_check_and_was_rejected_comes_back_when_it_is_accepted(built, verdicts):
    (built.a / "log.jsonl").write_text("")
    assert not built.row()["used"]
    for verdict in verdicts:
        assert review(verdict, "pi05_a") == 0 and built.row()["used"] == (verdict == "--accept")


def test_accepted_warnings_leave_the_verdict_but_new_ones_and_failures_do_not(built):
    def said(**settings):
        return built.build(joint_gap_warn=0.01, **settings)._repr_html_()

    assert "Look before you train." in said() and "Episodes with warnings" in said()
    assert review("--accept", "pi05_a") == review("--accept", "pi05_b") == 0
    assert "Ready to train." in said() and "Episodes with warnings" not in said()
    assert "Look before you train." in said(frame_lag_warn=0.001)
    assert "Nothing to train on." in said(joint_gap_fail=0.01)


@pytest.mark.parametrize("start, end, words", [(8, 999999, "8.0 s to the end"), (-999, 2, "0.0 to 2.0 s")])
def test_a_cut_beyond_the_run_stops_at_its_end(built, capsys, start, end, words):
    assert review("--cut", "pi05_b", start, end) == 0 and f"cut {words}" in capsys.readouterr().out
    (cut,) = read_decisions(built.dataset)
    assert (cut.start - T0, cut.end - T0) == pytest.approx((max(start, 0), min(end, 11)), abs=0.002)


def test_a_cut_is_on_the_recorded_clock_and_its_seam_only_warns(built):
    assert review("--cut", "pi05_b", 2, 5) == 0
    (cut,) = read_decisions(built.dataset)
    assert (cut.start - T0, cut.end - T0) == pytest.approx((2, 5), abs=0.002)
    for options in ({}, {"force": True, "fps": 15}):
        result = built.build(**options)
        row, episode = result.index["pi05_b"], result.dataset.episode("pi05_b")
        assert row["used"] and codes(row)["seam_jump"] == "warn" and row["findings"][0]["value"] > 10
        assert not [step for step in range(row["steps"]) if 30 <= barcode(episode.frame(step)) <= 75]


def test_cutting_an_unlogged_rewind_rescues_its_run(built):
    (built.a / "log.jsonl").write_text("")
    assert not built.row()["used"]
    assert review("--cut", "pi05_a", 2, 5) == 0 and built.row()["used"]


@pytest.mark.parametrize(
    "words, message",
    [
        (["--reject", "pi05_aa"], "'pi05_a'"),
        (["--cut", "pi05_a", 5, 2], "later end"),
        (["--cut", "pi05_a", 50, 60], "10.0 s"),
        (["--undo", 1], "no decision 1"),
    ],
)
def test_a_mistake_is_refused(built, capsys, words, message):
    assert review(*words) == 2 and message in capsys.readouterr().err and not (built.dataset / "review.json").exists()


def test_a_typed_file_is_honoured_or_refused_but_never_passed_over(built):
    path = built.dataset / "review.json"
    path.write_text(
        '{"Decisions": [{"Run": "pi05_a", "action": " Reject"}, {"run": "pi05_bb", "action": "reject"}]}', "utf-16"
    )
    result = built.build()
    assert not result.index["pi05_a"]["used"] and "'pi05_bb', which is not here" in str(result)
    for bad in (
        '{"decisions": [{"run": "pi05_a", "action": "rejcet"}]}',
        '{"decisions": [',
        "",
        '{"corrnb_format": 99, "decisions": []}',
    ):
        path.write_text(bad)
        with pytest.raises(Refusal, match="review.json"):
            built.build()


def test_a_mangled_file_is_read_or_refused(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        entry = {"run": "a", "action": rng.choice(["cut", "accept"]), "start": 1, "end": 2, "note": "", "checks": ["x"]}
        entry[rng.choice(list(entry))] = rng.choice([None, [], [1], {}, "", "x", 1e400, -(10**400), True])
        (tmp_path / "review.json").write_text(json.dumps({"decisions": [entry]}))
        try:
            assert isinstance(read_decisions(tmp_path)[0], Decision)
        except Refusal:
            refused += 1
    assert 0 < refused < 300
