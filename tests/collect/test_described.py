"""A run that `collect` records gives the right episode with no option, and a setting that is given still wins."""

import json
import shutil

import numpy as np
import pytest
from stand_ins import SO101, ToyArm, onward, session
from support import codes, set_result

import corrnb
from corrnb.building.build import rehearse
from corrnb.building.experience import experience
from corrnb.building.forecast import forecast
from corrnb.collect import LeRobotArm
from corrnb.collect.announced import hold_against
from corrnb.collect.operator import GO
from corrnb.dataset.tallies import tallies
from corrnb.explorer.next_build import NextBuild, build_words
from corrnb.export import export_dataset, sampling_weights
from corrnb.lerobot.reader import LeRobot
from corrnb.report.report import Report
from corrnb.report.rounds import by_policy
from corrnb.settings.values import Settings

BY_KEYS = ["c", *["q", "", "", ""] * 20, "z", *[""] * 25]


def onward_so101(observation):
    chunk = np.tile(np.array(observation["state"], float), (5, 1))
    chunk[:, 0] += 2.5 * np.arange(1, 6)
    return chunk


def record(root, keys, policy=onward_so101):
    """One run of the SO-101 at 20 steps a second."""
    arm = LeRobotArm(SO101(), "-180:180")
    arm.simulated = True  # So that the test need not wait for real seconds.
    root.mkdir(parents=True, exist_ok=True)
    (file := root / "collect.ini").write_text("[corrnb]\nfps = 20\n")
    session(arm, policy, lambda person: iter(keys(person) if callable(keys) else keys), root, settings=file)


@pytest.fixture(scope="module")
def _recorded(tmp_path_factory):
    def script(person):
        yield from [GO, *[""] * 50, "b"]
        yield from person.until("wait")
        yield from ["c", *["Q", ""] * 50, "z", *[""] * 25, "y"]

    record(root := tmp_path_factory.mktemp("so101"), script)
    return root


@pytest.fixture
def run(project, _recorded):
    shutil.copytree(_recorded, project.runs)
    return project.runs / "pi05_sim_0001"


def undescribed(run):
    """Make it the run that an earlier corrnb would have recorded."""
    path = run / f"{run.name}.json"
    result = json.loads(path.read_text())
    del result["description"]
    result["robot"]["cameras"] = ["front"]
    path.write_text(json.dumps(result))
    (run / "log.jsonl").write_text((run / "log.jsonl").read_text().replace(', "device": "keyboard"', ""))


def test_a_plain_build_has_every_camera_the_rate_and_the_grip(project, run):
    built = project.build()
    (episode,) = built.dataset.episodes()
    arrays = episode.arrays()
    assert episode.cameras == ("front", "wrist") and episode.meta["fps"] == 20 and arrays["t"][1] == 0.05
    assert arrays["state"][-1, -1] == pytest.approx(0.7) and arrays["actions"][-1, -1] == 1
    assert episode.described.to_json() == json.loads((run / f"{run.name}.json").read_text())["description"]
    assert episode.described.action[-1].ends == (100, 0) and episode.described.action[-1].mode == "commands"
    assert not built.notices and not codes(built.index[run.name])
    builder, runs = rehearse(built.dataset, NextBuild(built.dataset).settings({}))
    assert sum(forecast(builder, run.name, runs[run.name]).steps) == episode.meta["steps"]
    (attempt,) = experience(built.dataset, [])
    assert np.allclose(np.diff(attempt.timeline.t), 0.05) and list(attempt.pairings) == ["front", "wrist"]


def test_a_plain_export_squeezes_in_the_arm_s_own_values_and_fits_that_arm(project, run):
    out = export_dataset(project.build().path, project.path / "export", progress=False).path
    exported = LeRobot(out)
    (entry,) = exported.entries
    columns = exported.columns(entry, ["observation.state", "action"])
    assert columns["observation.state"][[0, -1], -1] == pytest.approx([100, 30])
    assert columns["action"][[0, -1], -1].tolist() == [100, 0]
    assert exported.fps == 20
    assert {"observation.images.front", "observation.images.wrist"} <= set(exported.features)
    announced = json.loads((out / "meta/corrnb.json").read_text())["description"]
    assert hold_against(announced, LeRobotArm(SO101(), "-180:180"), Settings(fps=20)) == []
    with pytest.raises(corrnb.Refusal, match="state has 6 columns"):
        hold_against(announced, ToyArm(), Settings(fps=20))


def test_a_setting_that_is_given_wins_even_at_its_default(project, run):
    paced = project.row(run.name, fps=20)["correct_steps"]
    assert project.row(run.name)["correct_steps"] == project.row(run.name, pace_corrections=True)["correct_steps"]
    assert project.row(run.name, pace_corrections=False)["correct_steps"] > 1.5 * paced
    built = project.build(fps=10, actions="next_state", cameras="wrist", pace_corrections=False)
    (episode,) = built.dataset.episodes()
    described = episode.described
    assert (described.fps, described.action[0].mode, len(described.cameras)) == (10, "next_state", 1)
    assert episode.arrays()["t"][1] == 0.1 and episode.arrays()["actions"][-1, -1] == pytest.approx(0.7)
    assert [notice.split(".")[0] for notice in built.notices] == ["Recorded but not used: front"]
    assert built.dataset.recording(run.name).rate(built.dataset.settings) == 10
    assert {"--set=fps=10", "--set=pace_corrections=false"} <= set(build_words(NextBuild(built.dataset), {}))


@pytest.mark.parametrize(
    "given, mismatch", [({}, False), ({"fps": 20}, False), ({"fps": 10}, True), ({"pace_corrections": False}, True)]
)
def test_an_episode_that_is_kept_is_held_against_what_its_run_stated(project, run, given, mismatch):
    project.build()
    (run / "recording/wrist.mp4").unlink()
    assert set(codes(project.row(run.name, **given))) == {"source_lost", *["settings_mismatch"] * mismatch}


def test_an_earlier_run_is_built_as_before_with_advice_that_is_right_when_followed(project, run):
    described = project.build().dataset.episode(run.name).arrays()
    undescribed(run)
    built = project.build()
    episode = built.dataset.episode(run.name)
    assert (episode.cameras, episode.meta["fps"], episode.described) == (("front",), 10, None)
    assert "grip_lost" in codes(built.index[run.name])
    assert "set cameras = front, wrist" in built.notices[0] and "Set pace_corrections = true" in built.notices[1]
    assert "Set pace_corrections = true" in Report(built.dataset, 1).verdict.html
    built = project.build(cameras="front,wrist", actions="commands", pace_corrections=True, fps=20)
    assert not built.notices and not codes(built.index[run.name])
    assert np.array_equal(built.dataset.episode(run.name).arrays()["actions"], described["actions"])


def test_earlier_and_described_runs_in_one_dataset_are_named_as_mixed(project, run):
    record(project.runs, [GO, *[""] * 20, *BY_KEYS, "y"])
    undescribed(run)
    (mixed,) = [f for f in project.build().dataset.info["findings"] if f["code"] == "mixed_shapes"]
    assert "Set cameras and fps and actions" in mixed["message"]
    built = project.build(cameras="front,wrist", actions="commands", fps=20)
    assert "mixed_shapes" not in codes(built.dataset.info)


@pytest.mark.parametrize("description", [None, {"version": 2}, {"version": 1, "state": [], "action": [], "cameras": 3}])
def test_a_damaged_description_leaves_only_its_run_out(project, run, description):
    set_result(run, description=description or "so101")
    assert project.row(run.name)["reason"].startswith(f"unreadable:{run.name}.json")


def test_only_the_corrections_from_the_keyboard_are_paced_and_the_usual_arm_stays_in_format_1(project):
    def script(person):
        yield from [GO, *[""] * 15, "c"]
        for _ in range(40):
            yield person.view.state + [0.4, 0, 0, 0, 0, 0, 0]
        yield from ["z", *[""] * 12, GO, *[""] * 10, "c", *["Q", ""] * 40, GO, "", "y"]

    log = session(ToyArm(), onward, script, project.runs).log
    assert log.by_keys == log.corrections[1:] and len(log.corrections) == 2
    kept = []
    for setting in (False, None, True):
        (episode,) = project.build(pace_corrections=setting).dataset.episodes()
        times = episode.extras()["t_recorded"]
        kept.append([((times > start) & (times < end)).sum() for start, end in log.corrections])
    assert kept[0][0] == kept[1][0] > kept[2][0] and kept[0][1] > kept[1][1] == kept[2][1]
    assert episode.meta["corrnb_format"] == 1 and episode.meta["action"] == "absolute target = state 0.1s later"


def test_a_demonstration_is_no_intervention(project, run):
    record(project.runs, [*BY_KEYS, "y"], policy=None)
    built = project.build(policy="ckpt-1")
    shown = built.dataset.episode("pi05_sim_0002")
    assert shown.meta["demonstration"] and shown.meta["correct_steps"] == shown.meta["corrections_accepted"] == 0
    assert "policy" not in shown.meta and f"{shown.meta['steps']} demonstrated" in str(built)
    assert [(len(one.runs), one.count("interventions")) for one in by_policy(tallies(built.dataset).values())] == [
        (1, 1)
    ]
    page = Report(built.dataset, 1).dataset.html
    assert "leaves out 1 demonstration" in page and "<td>demonstrations</td>" in page
    out = export_dataset(built.path, project.path / "export", progress=False).path
    exported = LeRobot(out)
    flags = [exported.columns(entry, ["intervention"])["intervention"] for entry in exported.entries]
    assert flags[0].any() and not flags[1].any()
    assert np.ptp(sampling_weights(out)[len(flags[0]) :]) == 0


@pytest.mark.parametrize("wrong", [{"rate": 0}, {"actions": "deltas"}, {"on_robot": ["wrist"]}, {"unit": "ticks"}])
def test_the_recorder_refuses_a_wrong_description_before_it_writes(tmp_path, wrong):
    with pytest.raises(corrnb.Refusal):
        corrnb.Recorder(tmp_path / "pi05_a", **wrong)
    assert not any(tmp_path.iterdir())
