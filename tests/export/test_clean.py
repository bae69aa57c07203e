"""`corrnb clean` only selects rows."""

import json
import shutil

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lerobot_data import (
    MOVING,
    NAMES,
    OPENING,
    ROWS,
    TIMES,
    columns,
    frames_of,
    listed,
    origins,
    png,
    poses,
    relist,
    rows_of,
    write_lerobot,
)
from support import KIT, ROOT, barcoded, codes, command, snapshot, write_video

import corrnb
from corrnb.dataset.review import decide
from corrnb.lerobot import layout
from corrnb.running.tables import check_tables

WRIST, FRONT = "observation.images.wrist", "observation.images.front"
COUNTERS = ["timestamp", "frame_index", "episode_index", "index"]


def clean(source="theirs", out="out", **options):
    return corrnb.clean(source, out, **{"report": False, "progress": False, "workers": 1, **options})


def info(root):
    return json.loads((root / layout.INFO).read_text())


def assert_selected(source, out, cameras=(WRIST, FRONT)):
    """Each row and each picture of `out` is the source's. Returns each one's episode and row there."""
    kept = origins(out)
    starts = np.cumsum([0, *(row["length"] for row in listed(source))])
    theirs, ours = rows_of(source).take([starts[number] + row for number, row in kept]), rows_of(out)
    assert ours.schema.types == theirs.schema.types and ours.drop(COUNTERS).equals(theirs.drop(COUNTERS))
    assert ours["index"].to_pylist() == list(range(len(kept))) and info(out)["total_frames"] == len(kept)
    assert all(info(out)[key] == info(source)[key] for key in ("features", "fps", "robot_type"))
    for at, key in enumerate(cameras):
        assert frames_of(out, key) == [20_000 * at + 1000 * number + row for number, row in kept]
    assert check_tables(out)[1] == 0
    return kept


def packets(path):
    with av.open(path) as video:
        return [bytes(packet) for packet in video.demux(video=0) if packet.size]


def rich(number):
    more = {"next.done": np.arange(ROWS) == ROWS - 1, "note": [f"行 {row}" for row in range(ROWS)]}
    more |= {"torque": np.random.default_rng(1).integers(0, 99, (ROWS, 3), np.int16), "task_index": 1 * (TIMES > 5)}
    return columns(number) | more


@pytest.mark.parametrize(
    ("version", "format"), [("v2.0", None), ("v3.0", None), ("v2.1", "lerobot-v3"), ("v3.0", layout.V2)]
)
def test_what_stays_is_the_sources_bit_for_bit(project, version, format):
    source = write_lerobot("theirs", version, columns=rich)
    relist(source, 0, operator="ren")
    relist(source, 1, operator="aki")
    before = snapshot(source)
    result = clean(format=format)
    out = result.copy.path
    rows = [row for number, row in assert_selected(source, out) if number == 1]
    assert set(MOVING) | {ROWS - 1} <= set(rows) and rows[0] in range(42, 50) and len(rows) < ROWS - 100
    assert [(row["operator"], row["tasks"]) for row in listed(out)][1] == ("aki", ["lift", "タオルを畳む"])
    assert snapshot(source) == before and not list(project.path.rglob("*.jpg")) and result.status == 0
    stats = json.loads((out / layout.STATS).read_text())
    assert np.allclose(stats["torque"]["mean"], np.mean(rows_of(out)["torque"].to_pylist(), axis=0))
    colours = frames_of(out, FRONT, lambda frame: frame.to_ndarray(format="rgb24").mean(axis=(0, 1)))
    assert np.allclose(np.ravel(stats[FRONT]["mean"]), np.mean(colours, axis=0) / 255, atol=0.02)


@pytest.mark.parametrize("unit", [1, np.pi / 180, 4096 / 360])
def test_trimming_is_cumulative_in_any_unit(project, unit):
    def stop_and_go(number):
        held = np.where((TIMES > 6.3) & (TIMES < 7), 189, np.arange(ROWS))  # A short rest.
        return {key: values[held] * [*[unit] * 5, 1] for key, values in columns(number).items()}

    write_lerobot("theirs", episodes=1, cameras=["front"], columns=stop_and_go)
    kept = [
        {row for _, row in origins(clean(trim=trim, checks="warn").copy.path)}
        for trim in ("none", "ends", "pauses", "creeping")
    ]
    assert len(kept[0]) == ROWS and kept[0] > kept[1] > kept[2] > kept[3]
    assert kept[1] == set(range(min(kept[1]), max(kept[1]) + 1)) and set(range(190, 210)) <= kept[2]


def test_a_step_is_idle_only_when_state_and_action_rest_and_no_gripper_is_near(project):
    def two_arms(number):
        right = poses(number)
        right[:, -1] = np.interp(TIMES, [5, 5.1], [60, 5]) if number == 0 else OPENING
        action = np.hstack([poses(number, 0), right])
        action[:, 0] += np.interp(TIMES, [4, 6], [0, 5]) * (
            number == 1
        )  # Slowly, against something that does not give.
        return {layout.STATE: np.hstack([poses(number), right]), layout.ACTION: action}

    names = [f"{side}_{name}" for side in ("left", "right") for name in NAMES]
    source = write_lerobot("theirs", episodes=3, cameras=["front"], columns=two_arms, names=names)
    result = clean()
    kept = assert_selected(source, result.copy.path, [FRONT])
    assert [sum((number, row) in kept for row in range(120, 180)) > 55 for number in range(3)] == [True, True, False]
    assert result.checked.dataset.settings.robot.gripper_names == ["left_gripper.pos", "right_gripper.pos"]


@pytest.mark.parametrize(
    ("version", "format", "params"),
    [
        ("v2.1", None, "keyint=50:bframes=3"),
        ("v3.0", None, "keyint=2:bframes=0"),
        ("v3.0", None, "keyint=50:bframes=3:open-gop=1"),
        ("v3.0", layout.V2, "keyint=50:bframes=3"),
        ("v2.1", layout.V3, "keyint=50:bframes=3"),
    ],
)
def test_a_video_that_loses_no_frame_is_copied(project, version, format, params):
    options = {"x264-params": f"{params}:scenecut=0:b-adapt=0"}
    source = write_lerobot("theirs", version, 4, ["front"], codec="libx264", options=options)
    result = clean(trim="none", drop="0,2", format=format).copy
    assert {number for number, _ in assert_selected(source, result.path, [FRONT])} == {1, 3}
    theirs = {packet for path in source.rglob("*.mp4") for packet in packets(path)}
    ours = [packet for path in result.path.rglob("*.mp4") for packet in packets(path)]
    assert result.encoded == 0 and set(ours) <= theirs and len(ours) < 2 * (ROWS + 55)
    assert result.left_out == dict.fromkeys(["episode_000000", "episode_000002"], "rejected (by --drop)")


@pytest.mark.parametrize("codec", ["libsvtav1", "libx265", "mpeg4"])
def test_a_trimmed_video_keeps_its_codec(project, codec):
    source = write_lerobot(
        "theirs", "v3.0", 2, ["front"], codec=codec, options={"g": "2", "preset": "10"} if "av1" in codec else {}
    )
    out = clean().copy.path
    assert_selected(source, out, [FRONT])
    with av.open(next(source.rglob("*.mp4"))) as theirs, av.open(next(out.rglob("*.mp4"))) as ours:
        assert ours.streams[0].codec_context.name == theirs.streams[0].codec_context.name


def test_pictures_in_the_table_and_depth_are_carried_over(project):
    depth = [np.full((72, 96), 300 + 9 * row, np.uint16) for row in range(ROWS)]
    pictures = {"observation.images.top": [png(barcoded(row)) for row in range(ROWS)]}
    pictures["observation.images.top_depth"] = list(map(png, depth))
    source = write_lerobot("theirs", "v3.0", 2, ["front"], columns=lambda number: columns(number) | pictures)
    with av.open(next(source.rglob("*.mp4")), "w") as video:
        stream = video.add_stream("libx265", 30, {"x265-params": "lossless=1:log-level=none"}, pix_fmt="gray12le")
        stream.width, stream.height = 96, 72
        for plane in [*depth, *depth]:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(plane, "gray12le")))
        video.mux(stream.encode(None))
    stated = info(source)
    stated["features"][FRONT] |= {"shape": [72, 96, 1], "info": {"is_depth_map": True}}
    (source / layout.INFO).write_text(json.dumps(stated))
    result = clean()
    kept = assert_selected(source, result.copy.path, [])
    values = frames_of(result.copy.path, FRONT, lambda frame: np.unique(frame.to_ndarray()).tolist())
    assert values == [[300 + 9 * row] for _, row in kept] and result.checked.dataset.settings.cameras == ("top",)
    stats = json.loads((result.copy.path / layout.STATS).read_text())["observation.images.top_depth"]
    assert stats["max"] == [[[300 + 9 * kept[-1][1]]]]
    for refused in (lambda: clean(cameras="top_depth"), lambda: corrnb.export.import_lerobot(source, camera="front")):
        with pytest.raises(corrnb.Refusal, match="holds depth"):
            refused()


def test_side_files_follow_their_rows_or_are_named(project):
    source = write_lerobot("theirs", episodes=3, cameras=["front"])
    (source / "masks").mkdir()
    for number in range(3):
        np.savez(source / f"masks/episode_{number:06d}.npz", mask=1000 * number + np.arange(ROWS))
        (source / f"masks/episode_{number:06d}.wav").write_bytes(b"sound")
    (source / "README.md").write_text("Licence: CC BY 4.0\n")
    (source / "meta/modality.json").write_text('{"state": {}}')
    (source / "meta/relative_stats.json").write_text("{}")
    labels = rows_of(source).select(["episode_index", "frame_index"]).append_column("was", pa.array(range(3 * ROWS)))
    pq.write_table(labels, source / "meta/advantages.parquet")
    result = clean(drop=[0]).copy
    out, kept = result.path, origins(result.path)
    masks = [np.load(out / f"masks/episode_{number:06d}.npz")["mask"] for number in range(2)]
    assert np.concatenate(masks).tolist() == [1000 * number + row for number, row in kept]
    labels = pq.read_table(out / "meta/advantages.parquet")
    assert labels["was"].to_pylist() == [ROWS * number + row for number, row in kept]
    assert labels["frame_index"] == rows_of(out)["frame_index"]
    assert (out / "meta/modality.json").read_text() == '{"state": {}}' and "CC BY" in (out / "README.md").read_text()
    assert "meta/relative_stats.json" in str(result) and "episode_000001.wav" in str(result)
    assert not list(out.rglob("*.wav")) and clean(drop=[0]).copy.steps == result.steps


def test_a_split_state_a_listed_outcome_and_a_short_correction(project):
    def droid(number):
        state, rows = poses(number), slice(60, 105) if number == 2 else slice(None)
        own = {"observation.state.joint_positions": np.radians(state[:, :5]), "action": state}
        own |= {"observation.state.gripper_position": state[:, 5:] / 60, "intervene_flag": TIMES >= 2}
        return {key: values[rows] for key, values in own.items()}

    source = write_lerobot("theirs", "v3.0", 3, ["front"], columns=droid, names=None)
    for number, word in enumerate(["success", "failure", "success"]):
        relist(source, number, episode_success=word)
    result = clean()
    index = result.checked.index
    assert index["episode_000001"]["reason"].startswith("outcome=failure") and result.checked.status == 0
    assert index["episode_000002"]["steps"] == index["episode_000002"]["correct_steps"] == 45
    assert "radians" in str(result) and [row["episode_success"] for row in listed(result.copy.path)] == ["success"] * 2
    assert clean(outcome_column="none").copy.episodes == 3


@pytest.mark.parametrize(
    ("reward", "kept"), [(lambda n: 1.0 * (TIMES > 8.9) * n, 1), (lambda n: 0 * TIMES, 2), (lambda n: TIMES * n, 2)]
)
def test_a_reward_decides_only_when_it_is_a_verdict(project, reward, kept):
    write_lerobot("theirs", cameras=[], columns=lambda number: columns(number) | {"next.reward": reward(number)})
    out = clean().copy
    assert out.episodes == kept and (kept == 2 or max(rows_of(out.path)["next.reward"].to_pylist()) == 1)


def test_a_change_of_intervention_is_a_seam(project):
    def dagger(number):
        state = poses(number) + np.outer(TIMES >= 3.5, [6 * number, 0, 0, 0, 0, 0])
        return {layout.STATE: state, layout.ACTION: state, "intervention": TIMES >= 3.5}

    write_lerobot("theirs", cameras=[], columns=dagger)
    index = corrnb.check("theirs", report=False).index
    assert ["seam_jump" in codes(row) for row in index.values()] == [False, True]


def test_decisions_apply_and_follow_an_episode_that_is_numbered_anew(project):
    source = write_lerobot("theirs", episodes=3, cameras=["front"])
    dataset = corrnb.check(source, report=False).dataset
    decide(dataset, "episode_000001", "reject")
    decide(dataset, "episode_000002", "cut", start=6.5, end=7)
    assert corrnb.build("theirs", report=False).totals["episodes"] == 2
    kept = assert_selected(source, clean().copy.path, [FRONT])
    assert {number for number, _ in kept} == {0, 2} and (2, 200) not in kept and (0, 200) in kept
    fewer = clean(out="fewer", dataset="other", trim="none", drop=[0]).copy.path
    shutil.rmtree(source)
    fewer.rename(source)
    assert {number for number, row in origins(clean().copy.path) if row != 200} == {1}


def test_mistakes_are_refused(built):
    source = write_lerobot("theirs", cameras=[])
    other = write_lerobot("day2/theirs", cameras=[], columns=lambda number: columns(number + 5))
    clean()
    mistakes = [{"out": source / "clean"}, {"drop": "9"}, {"trim": "all"}, {"format": "v9"}, {"dataset": "mine"}]
    for options in [
        *mistakes,
        {"source": other},
        {"state_features": "state"},
        {"drop": "0,1"},
        {"out": "settings.ini"},
    ]:
        before = snapshot("out")
        with pytest.raises(corrnb.Refusal):
            clean(**options)
        assert snapshot("out") == before


def test_the_commands_and_the_notebook(project):
    source = write_lerobot("theirs")
    assert command("corrnb", "check", "--from", source, cwd=".").returncode == 0
    assert "episode_000001" in (project.path / "outputs/datasets/theirs/report/build.html").read_text()
    done = command("corrnb", "clean", "--from", source, "--out", "out", "--trim", "ends", "--no-report", cwd=".")
    assert done.returncode == 0 and "open at 60 and closed at 5" in done.stdout
    words = ["-p", "dataset", "nb", "-p", "source", source, "-p", "export", layout.V3, "-p", "export_out", "nb"]
    assert command("papermill", ROOT / "nbs/build.ipynb", *words, "-p", "no_report", "True", cwd=".").returncode == 0
    assert_selected(source, project.path / "nb")
    write_video(next(source.rglob("*.mp4")), map(barcoded, range(9)))
    with pytest.raises(corrnb.Refusal, match="has changed"):
        corrnb.export.export_dataset("nb")


@pytest.mark.skipif(not KIT.is_dir(), reason="needs the kit")
def test_the_published_dataset(project):
    (source,) = (KIT / "real/lerobot").iterdir()
    out = clean(source, workers=2).copy.path
    kept = assert_selected(source, out, [])
    assert 450 < len(kept) < 568 and (out / "meta/modality.json").exists()
    assert all(len(array) == len(kept) for path in out.rglob("*.npz") for array in np.load(path).values())
