"""Scripted LeRobot datasets, written without corrnb. Each picture shows 1000 × episode + row as a barcode."""

import io
import json
from functools import cache
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from av.video.reformatter import VideoReformatter
from PIL import Image
from support import barcode, barcoded, sweep, write_video

from corrnb.lerobot import layout

_RGB = VideoReformatter()  # Setting one up costs more than a frame.
FPS, ROWS = 30, 270
TIMES = np.arange(ROWS) / FPS
# The arm rests until 2 s, from 4 s to 6 s, and from 7.5 s on.
PROGRESS = np.interp(TIMES, [0, 2, 4, 6, 7.5, 9], [0, 0, 2, 2, 3.5, 3.5])
MOVING = np.flatnonzero(np.gradient(PROGRESS) > 0)
OPENING = np.interp(TIMES, [2.8, 3.1], [60, 5])
NAMES = [*(f"motor_{at}.pos" for at in range(5)), "gripper.pos"]
X264 = {"codec": "libx264", "options": {"x264-params": "keyint=50:bframes=3:b-adapt=0:scenecut=0"}}


def poses(number, noise=0.02):
    joints = sweep(PROGRESS + number / 10, 5) + np.random.default_rng(number).normal(0, noise, (ROWS, 5))
    return np.column_stack([joints, OPENING])


def columns(number):
    return {layout.STATE: poses(number), layout.ACTION: poses(number, 0)}


def png(array):
    Image.fromarray(array).save(buffer := io.BytesIO(), "png")
    return {"bytes": buffer.getvalue(), "path": None}


def _column(values):
    if isinstance(values, list):
        return pa.array(values)
    values = values.astype("f4") if values.dtype == float else values
    return pa.array(list(values)) if values.ndim > 1 else pa.array(values)


def _feature(values, names):
    if isinstance(values, list):
        depth = isinstance(values[0], dict) and Image.open(io.BytesIO(values[0]["bytes"])).mode != "RGB"
        picture = {"dtype": "image", "shape": [72, 96, 1 if depth else 3], "info": {"is_depth_map": depth}}
        return picture if isinstance(values[0], dict) else {"dtype": "string", "shape": [1]}
    shape = list(values.shape[1:]) or [1]
    dtype = "float32" if values.dtype == float else values.dtype.name
    return {"dtype": dtype, "shape": shape, "names": names if names and [len(names)] == shape else None}


def write_lerobot(root, version="v2.1", episodes=2, cameras=("wrist", "front"), columns=columns, names=NAMES, **video):
    """`columns(number)` gives an episode's features. In v3.0 all episodes share one table and one video."""
    root, v2, tables, listed, first = Path(root), version != "v3.0", [], [], 0
    keys = [layout.camera_key(camera) for camera in cameras]
    for number in range(episodes):
        own = columns(number)
        rows = np.arange(len(next(iter(own.values()))))
        counters = {"timestamp": rows / FPS, "frame_index": rows, "episode_index": 0 * rows + number}
        own = counters | {"index": first + rows, "task_index": 0 * rows} | own
        tables.append(pa.table({key: _column(values) for key, values in own.items()}))
        tasks = [["lift", "タオルを畳む"][task] for task in dict.fromkeys(own["task_index"].tolist())]
        listed.append({"episode_index": number, "tasks": tasks, "length": len(rows)})
        if not v2:
            listed[-1] |= {"dataset_from_index": first, "dataset_to_index": first + len(rows)}
            for kind in ("data", *(f"videos/{key}" for key in keys)):
                listed[-1] |= {f"{kind}/chunk_index": 0, f"{kind}/file_index": 0}
            for key in keys:
                listed[-1][f"videos/{key}/from_timestamp"] = first / FPS
                listed[-1][f"videos/{key}/to_timestamp"] = (first + len(rows)) / FPS
        first += len(rows)

    def place(template, number=0, key=""):
        path = root / template.format(episode_chunk=0, episode_index=number, chunk_index=0, file_index=0, video_key=key)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    for file, numbers in enumerate([[number] for number in range(episodes)] if v2 else [range(episodes)]):
        joined = pa.concat_tables(tables[number] for number in numbers)
        pq.write_table(joined, place(layout.DATA_V2 if v2 else layout.DATA_V3, file))
        for camera, key in enumerate(keys):
            shown = [(number, row) for number in numbers for row in range(len(tables[number]))]
            pose = {number: poses(number, 0) for number in numbers}
            pictures = (barcoded(20_000 * camera + 1000 * n + row, joints=pose[n][row]) for n, row in shown)
            write_video(place(layout.VIDEO_V2 if v2 else layout.VIDEO_V3, file, key), pictures, **video or X264)
    features = {key: {"dtype": "video", "shape": [72, 96, 3], "names": ["height", "width", "channels"]} for key in keys}
    features |= {key: _feature(values, names) for key, values in own.items()}
    info = {"codebase_version": version, "fps": FPS, "robot_type": "so101_follower", "features": features}
    info |= {"total_episodes": episodes, "total_frames": first, "total_tasks": 2, "chunks_size": 1000}
    info |= {"data_path": layout.DATA_V2 if v2 else layout.DATA_V3}
    info |= {"video_path": layout.VIDEO_V2 if v2 else layout.VIDEO_V3}
    place(layout.INFO).write_text(json.dumps(info))
    if v2:
        tasks = [{"task_index": at, "task": task} for at, task in enumerate(["lift", "タオルを畳む"])]
        for name, rows in ((layout.EPISODES_V2, listed), (layout.TASKS_V2, tasks)):
            place(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        pd.DataFrame({"task_index": [0, 1]}, ["lift", "タオルを畳む"]).to_parquet(place(layout.TASKS_V3))
        pq.write_table(pa.Table.from_pylist(listed), place(layout.EPISODES_V3))
    return root


def listed(root):
    if (root / layout.EPISODES_V2).exists():
        return [json.loads(line) for line in (root / layout.EPISODES_V2).read_text().splitlines()]
    return [row for path in sorted(root.glob("meta/episodes/*/*")) for row in pq.read_table(path).to_pylist()]


def relist(root, number, **values):
    """Change one row of the list of episodes."""
    rows = listed(root)
    rows[number] |= values
    if (root / layout.EPISODES_V2).exists():
        (root / layout.EPISODES_V2).write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        pq.write_table(pa.Table.from_pylist(rows), next(root.glob("meta/episodes/*/*")))


def rows_of(root):
    return pa.concat_tables(map(pq.read_table, sorted(root.glob("data/*/*.parquet"))))


def frames_of(root, key, convert=lambda frame: barcode(_RGB.reformat(frame, format="rgb24", threads=1).to_ndarray())):
    """Each row's frame, found as LeRobot finds it: by its time, within 0.1 ms."""

    @cache
    def decoded(path):
        with av.open(root / path) as video:
            times, frames = zip(*((frame.time, convert(frame)) for frame in video.decode(video=0)), strict=True)
        return np.array(times), frames

    info = json.loads((root / layout.INFO).read_text())
    table, found = rows_of(root).select(["episode_index", "timestamp"]).to_pandas(), []
    for row in listed(root):
        places = {name: row.get(f"videos/{key}/{name}") for name in ("chunk_index", "file_index")}
        path = info["video_path"].format(video_key=key, episode_chunk=0, episode_index=row["episode_index"], **places)
        times, frames = decoded(path)
        for stamp in table.timestamp[table.episode_index == row["episode_index"]]:
            away = np.abs(times - stamp - row.get(f"videos/{key}/from_timestamp", 0))
            assert away.min() < 1e-4
            found.append(frames[away.argmin()])
    return found


def origins(root):
    """Each row's episode and row in the source, by the side file."""
    episodes = json.loads((root / layout.SIDE_FILE).read_text())["episodes"]
    return [(one["source_episode"], row) for one in episodes for ends in one["rows"] for row in range(*ends)]
