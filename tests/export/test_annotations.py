"""In a clean copy, whatever is tied to a row, a time or a frame follows the trimming."""

import json

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lerobot_data import FPS, ROWS, TIMES, frames_of, listed, origins, relist, rows_of, write_lerobot

import corrnb
from corrnb.dataset.review import decide
from corrnb.lerobot import layout

FRONT = layout.camera_key("front")
SUBTASKS = {"wait": 0.0, "reach": 0.7, "hold": 4.9, "think": 5.1, "lift": 5.35}  # The arm rests from 4 s to 6 s.
REMARK = 10  # A row of the first rest.


def clean(**options):
    return corrnb.clean("theirs", "out", report=False, progress=False, workers=1, **options).copy


def annotate(root):
    """As LeRobot's annotator does it, with an inferred schema. Only the last file has a remark."""
    entries = [{"style": "subtask", "content": what, "timestamp": at, "camera": None} for what, at in SUBTASKS.items()]
    entries += [{"style": "task_aug", "content": what, "timestamp": 0.0, "camera": None} for what in "ab"]
    remark = {"style": "interjection", "content": "そっちのカップ", "camera": None, "tool_calls": None}
    for path in root.glob("data/*/*"):
        table = pq.read_table(path)
        events = [[remark] * 2 if index == ROWS + REMARK else [] for index in table["index"].to_pylist()]
        table = table.append_column("language_persistent", pa.array([entries] * len(table)))
        pq.write_table(table.append_column("language_events", pa.array(events)), path)
    info = json.loads((root / layout.INFO).read_text())
    info["features"] |= {f"language_{kind}": {"dtype": "language", "shape": [1]} for kind in ("persistent", "events")}
    (root / layout.INFO).write_text(json.dumps(info))


def subtask(row):
    """LeRobot's rule, which allows no two entries at the latest time."""
    begun = [e for e in row["language_persistent"] if e["style"] == "subtask"]
    begun = [e for e in begun if np.float32(e["timestamp"]) <= row["timestamp"]]
    (entry,) = [e for e in begun if e["timestamp"] == max(other["timestamp"] for other in begun)]
    return entry["content"]


@pytest.mark.parametrize(("version", "cut"), [("v2.1", False), ("v3.0", True)])
def test_each_row_keeps_its_subtask_and_a_remark_its_row(project, version, cut):
    annotate(source := write_lerobot("theirs", version, cameras=[]))
    if cut:
        checked = corrnb.check(source, report=False, progress=False, workers=1).dataset
        decide(checked, checked.episodes()[0].stem, "cut", start=4.5, end=5.6)
    result = clean(format=layout.V3)
    theirs = [row for path in sorted(source.glob("data/*/*")) for row in pq.read_table(path).to_pylist()]
    kept, ours = origins(result.path), rows_of(result.path).to_pylist()
    assert len(kept) < 2 * (ROWS - 80) and (1, REMARK) in kept
    for row, (number, at) in zip(ours, kept, strict=True):
        was = theirs[number * ROWS + at]
        assert subtask(row) == subtask(was) and row["language_events"] == was["language_events"]
    said = [entry["content"] for entry in ours[0]["language_persistent"]]
    assert said == ["reach", *([] if cut else ["hold", "think"]), "lift", "a", "b"]
    assert "entries of language_persistent" in str(result)


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_frames_and_times_in_the_list_follow(project, version):
    source = write_lerobot("theirs", version, cameras=[], episodes=1)
    same = {"recorded_time": 1.79e9, "frame_rate": 30, "dropped_frames": 80, "score": 100, "failure_frame": -1}
    spans = {"sparse_subtask_start_frames": [0, 90, 165], "sparse_subtask_end_frames": [89, 164, ROWS - 1]}
    times = {"sparse_subtask_start_times": [0, 3, 5.5], "sparse_subtask_end_times": [3, 5.5, 9]}
    nested = [{"text": "lift", "start_frame": 200, "end_frame": ROWS}]
    relist(source, 0, **same, **spans, **times, action_config=nested, num_frames=ROWS, quality=list(range(ROWS)))
    result = clean()
    (ours,), rows = listed(result.path), [row for _, row in origins(result.path)]
    starts, ends = (ours[key] for key in spans)
    labels = [at for at, (start, end) in enumerate(zip(starts, ends, strict=True)) for _ in range(start, end + 1)]
    assert labels == [(row >= 90) + (row >= 165) for row in rows] and len(rows) < ROWS - 80
    assert np.allclose([ours[key] for key in times], np.divide([starts, [*starts[1:], len(rows)]], FPS))
    assert ours["action_config"] == [{"text": "lift", "start_frame": rows.index(200), "end_frame": len(rows)}]
    assert (ours["num_frames"], ours["quality"]) == (len(rows), rows) and same.items() <= ours.items()
    assert "sparse_subtask_end_frames" in str(result)


def test_scores_keep_their_metadata_and_side_tables_their_times(project):
    source = write_lerobot("theirs", "v3.0", cameras=[])
    scores = rows_of(source).select(["index", "episode_index", "frame_index", "timestamp"])
    about = {"repo_id": "ren/cups", "total_episodes": 2, "total_frames": 2 * ROWS}
    notes = {"lerobot.scores.format": "lerobot.scores", "lerobot.scores.dataset": json.dumps(about)}
    (source / "scores").mkdir()
    scores = scores.append_column("was", scores["frame_index"]).replace_schema_metadata(notes)
    pq.write_table(scores, source / "scores/progress.parquet")
    pq.write_table(scores.select(["index", "was"]), source / "by_index.parquet")
    pq.write_table(pa.table({"episode_index": [0, 1], "start_time": [3, 3]}), source / "meta/grasps.parquet")
    (source / "meta/notes.jsonl").write_text('{"episode_index": 1, "grasp_frame": 90}\n')
    (source / "meta/lerobot_annotations.json").write_text('{"episodes": {"1": {"start": 3}}}')
    (source / "meta/torn.jsonl").write_text('{"episode_index": 1, "grasp_fr')
    result = clean(drop=[0])
    out, rows = result.path, [row for _, row in origins(result.path)]
    ours = pq.read_table(out / "scores/progress.parquet")
    assert ours["was"].to_pylist() == rows and ours["index"] == rows_of(out)["index"]
    assert np.allclose(ours["timestamp"], rows_of(out)["timestamp"], atol=1e-5)
    assert ours.schema.metadata[b"lerobot.scores.format"] == b"lerobot.scores"
    about |= {"total_episodes": 1, "total_frames": len(rows)}
    assert json.loads(ours.schema.metadata[b"lerobot.scores.dataset"]) == about
    assert json.loads((out / "meta/notes.jsonl").read_text()) == {"episode_index": 0, "grasp_frame": rows.index(90)}
    assert pq.read_table(out / "meta/grasps.parquet")["start_time"].to_pylist() == pytest.approx([rows.index(90) / FPS])
    for name in ("by_index.parquet", "meta/torn.jsonl", "meta/lerobot_annotations.json"):
        assert name in str(result) and not (out / name).exists()
    assert "repo_id ren/cups" in str(result)


def loudness(number, row):
    return 0.1 + 0.1 * ((row // 6 + 2 * number) % 7)


def add_hum(path, numbers):
    """A track whose loudness tells the row."""
    level = np.repeat([loudness(number, row) for number in numbers for row in range(ROWS)], 48_000 // FPS)
    hum = av.AudioFrame.from_ndarray(np.float32([level * np.sin(np.arange(len(level)) / 8)] * 2), "fltp", "stereo")
    hum.sample_rate, hum.pts = 48_000, 0
    with av.open(path.replace(path.with_name("mute.mp4"))) as mute, av.open(path, "w") as file:
        pictures, sound = file.add_stream_from_template(mute.streams[0]), file.add_stream("aac", rate=48_000)
        for packet in filter(lambda packet: packet.size, mute.demux()):
            packet.stream = pictures
            file.mux(packet)
        file.mux([*sound.encode(hum), *sound.encode(None)])
    path.with_name("mute.mp4").unlink()


def claim_sound(source):
    info = json.loads((source / layout.INFO).read_text())
    info["features"][FRONT]["info"] = {"has_audio": True, "audio.codec": "aac"}
    (source / layout.INFO).write_text(json.dumps(info))


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ("v2.1", {"format": layout.V3}),
        ("v3.0", {"trim": "none", "drop": [0]}),
        ("v3.0", {"trim": "none", "format": layout.V2}),
    ],
)
def test_each_row_has_its_sound(project, version, options):
    claim_sound(source := write_lerobot("theirs", version, cameras=["front"]))
    for number, path in enumerate(sorted(source.rglob("*.mp4"))):
        add_hum(path, [number] if version == "v2.1" else [0, 1])
    out = clean(**options).path
    kept, heard = origins(out), []
    assert frames_of(out, FRONT) == [1000 * number + row for number, row in kept]
    videos = sorted(out.rglob("*.mp4"))
    for episode in listed(out):
        with av.open(videos[episode.get(f"videos/{FRONT}/file_index", episode["episode_index"])]) as video:
            samples = np.hstack([frame.to_ndarray() for frame in video.decode(audio=0)])[1]
        starts = 48_000 * (episode.get(f"videos/{FRONT}/from_timestamp", 0) + TIMES[: episode["length"]])
        heard += [samples[start + 400 : start + 1200].std() * 2**0.5 for start in starts.astype(int)]
    assert np.allclose(heard, [loudness(*origin) for origin in kept], atol=0.04)
    assert json.loads((out / layout.INFO).read_text())["features"][FRONT]["info"]["has_audio"]


def test_sound_that_is_not_there_is_no_longer_claimed(project):
    claim_sound(write_lerobot("theirs", cameras=["front"], episodes=1))
    result = clean(trim="none")
    assert json.loads((result.path / layout.INFO).read_text())["features"][FRONT]["info"] == {"has_audio": False}
    assert f"the sound of {FRONT}" in str(result)
