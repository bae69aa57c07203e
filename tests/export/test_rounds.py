"""Exports of several rounds, of experience, and of one more run."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from lerobot_data import frames_of, listed, poses, rows_of, write_lerobot
from support import REWIND, T0, command, set_result, snapshot, write_run

import corrnb
from corrnb.export import export_dataset
from corrnb.lerobot import layout


def export(dataset="mine", out="out", **options):
    return export_dataset(dataset, out, progress=False, workers=1, **options)


def side(result):
    return json.loads((result.path / layout.SIDE_FILE).read_text())["episodes"]


def test_rounds_merge_with_their_flags_and_policies(built):
    write_run("day2", "pi05_a", **REWIND, seconds=9, result={"policy": "ckpt-2"})
    corrnb.build("r2", runs_root="day2", report=False)
    built.build(policy="ckpt-1")
    done = command("corrnb", "export", "--dataset", "mine", "--dataset", "r2", "--out", "out", cwd=".")
    assert done.returncode == 0 and sum(rows_of(built.path / "out")["intervention"].to_pylist()) == 40
    assert [row["policy"] for row in listed(built.path / "out")] == ["ckpt-1", "ckpt-1", "ckpt-2"]
    assert [row["dataset"] for row in side(export(["mine", "r2"], policy="ckpt-2"))] == ["r2"]
    with pytest.raises(corrnb.Refusal, match="'ckpt-2'"):
        export(["mine", "r2"], policy="ckpt2")


def test_a_lerobot_dataset_is_mixed_in(project):
    write_run(project.runs, joints=5, camera_fps=30, seconds=4, gripper=[(2, 1)], result={"task": "lift"})
    project.build(joints=5, fps=30)
    write_lerobot("theirs", episodes=1)
    with pytest.raises(corrnb.Refusal, match="--gripper-values=100,0"):
        export(demos="theirs")
    result = export(demos="theirs", gripper_values=(60, 5), cameras="top=front")
    state = np.array(rows_of(result.path)["observation.state"].to_pylist(), "f4")
    assert np.array_equal(state[-270:], poses(0).astype("f4")) and set(state[:-270, 5]) == {60, 5}
    assert frames_of(result.path, layout.CAMERA)[-270:] == list(range(20_000, 20_270))
    assert [path.name for path in project.dataset.parent.iterdir()] == ["mine"]


@pytest.mark.parametrize("weigh", ["starts", "targets"])
def test_the_stated_shares_are_those_of_the_targets(built, weigh):
    result = export(horizon=16, weigh=weigh)
    table = rows_of(result.path).to_pandas()
    weights = np.load(result.path / "sampling_weights.npy")
    last = table.groupby("episode_index")["index"].transform("max").to_numpy()[:, None]
    chunks = np.arange(len(table))[:, None] + np.arange(16)
    corrected = table.intervention.to_numpy()[np.minimum(chunks, last)] & (chunks <= last)
    targets, padding = (np.average(x.mean(axis=1), weights=weights) for x in (corrected, chunks > last))
    assert f"{targets:.1%} are interventions and {padding:.1%} end padding" in str(result)
    assert (targets == pytest.approx(0.5)) == (weigh == "targets") and weights.mean() == pytest.approx(1)
    assert "horizon_long" not in str(result) and "horizon_long" in str(export())


@pytest.mark.parametrize("format", [layout.V2, layout.V3])
def test_experience_holds_what_went_wrong(built, format):
    log = [REWIND["log"][0] | {"reason": "missed"}, REWIND["log"][1]]
    write_run(built.runs, "pi05_c", **REWIND | {"log": log}, seconds=14, result={"outcome": "failure"})
    write_run(built.runs, "pi05_d", seconds=5, result={"outcome": "aborted"})
    built.build()
    assert "is_success" not in rows_of(export(format=format).path).column_names
    result = export(format=format, advantage_in_task=True)
    kinds = [(row["run"][-1], row.get("kind")) for row in side(result)]
    assert kinds == [("a", None), ("b", None), ("a", "undone"), ("c", "failed_run"), ("c", "undone")]
    table = rows_of(result.path).to_pandas().merge(pq.read_table(result.path / "meta/advantages.parquet").to_pandas())
    table["frame"] = frames_of(result.path, layout.CAMERA)
    by_episode = table.groupby("episode_index")
    assert len(table) == result.steps and by_episode.is_success.all().tolist() == [True, True, False, False, False]
    assert by_episode.advantage.mean().round(1).tolist() == [1, 1, 0, 0.7, 0] and not table.advantage.iloc[-21]
    assert table.frame[table.episode_index == 2].agg(["min", "max"]).tolist() in ([30, 58], [30, 59], [31, 59])
    tasks = corrnb.lerobot.reader.LeRobot(result.path).tasks
    assert [tasks[at].endswith("\nAdvantage: positive") for at in table.task_index] == table.advantage.tolist()
    pairs = [json.loads(line) for line in (result.path / "meta/pairs.jsonl").read_text().splitlines()]
    assert [(p["attempt"]["episode_index"], p["correction"]["episode_index"]) for p in pairs] == [(2, 0), (4, 3)]
    first = table[table.episode_index == 0]
    assert first.frame_index[first.intervention].agg(["min", "count"]).tolist() == [pairs[0]["correction"]["start"], 20]
    assert pairs[0]["start_distance"] < 2.5 and pairs[1]["reason"] == "missed"


def test_two_presses_of_the_rewind_key_undo_one_attempt(project):
    log = [{"type": "rewind", "segment_start_ts": T0 + start, "end_ts": T0 + end} for start, end in ((3, 5), (2, 6))]
    progress = lambda t: np.interp(t, [0, 4, 6, 100], [0, 4, 2, 96])  # noqa: E731
    write_run(project.runs, log=log, stages=[(0, "model"), (4, "rewind"), (6, "model")], progress=progress)
    project.build()
    assert [(row.get("kind"), row["stop"]) for row in side(export(experience=True))][1:] in (
        [("undone", n)] for n in (19, 20)
    )


@pytest.mark.parametrize("format", [layout.V2, layout.V3])
def test_one_more_run_encodes_only_itself_and_gives_the_same_bytes(built, format):
    export(format=format)
    write_run(built.runs, "pi05_aa", seconds=4)
    steps = built.row("pi05_aa")["steps"]
    again = export(format=format)
    assert again.encoded == steps and snapshot(again.path) == snapshot(export(out="fresh", format=format).path)
    for run in (built.a, built.b):
        set_result(run, outcome="failure")
    built.build()
    assert export(format=format).encoded == 0
    assert snapshot("out") == (expected := snapshot(export(out="alone", format=format).path))
    (video := next(again.path.rglob("*.mp4"))).write_bytes(bytes(video.stat().st_size))
    assert export(format=format).encoded == steps and snapshot("out") == expected


def test_an_export_lists_the_warnings_that_it_ships(project):
    write_run(project.runs, gripper=())
    project.build()
    result = export()
    assert (
        "Warning no_grasp, in 1 episode: pi05_a" in str(result)
        and "no_grasp" in (result.path / "README.md").read_text()
    )
