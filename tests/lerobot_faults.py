"""Faults that published datasets have, and that a clean copy mends. Each spoils what `write_lerobot` wrote."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from lerobot_data import FPS, columns, listed, rows_of, write_lerobot

from corrnb.lerobot import layout

FRONT, WRIST = map(layout.camera_key, ("front", "wrist"))


def brief(number):
    """Two seconds in which the arm moves and grasps."""
    return {key: values[60:120] for key, values in columns(number).items()}


def with_a_hole(root):
    """Two episodes, of which the second has a few actions that are no numbers. A cut mends that."""

    def holed(number):
        own = columns(number)
        own[layout.ACTION][200:203, 1] = np.nan if number else own[layout.ACTION][200:203, 1]
        return own

    return write_lerobot(root, cameras=["front"], columns=holed)


def restate(root, change):
    info = json.loads((root / layout.INFO).read_text())
    change(info)
    (root / layout.INFO).write_text(json.dumps(info))


def retable(root, change):
    for number, path in enumerate(sorted(root.glob("data/*/*.parquet"))):
        pq.write_table(change(pq.read_table(path), number), path)


def replaced(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


def write_statistics(root, change):
    rows = {key: np.array(rows_of(root)[key].to_pylist()) for key in (layout.STATE, layout.ACTION)}
    stats = {key: {"mean": x.mean(0).tolist(), "std": x.std(0).tolist()} for key, x in rows.items()}
    change(stats)
    (root / layout.STATS).write_text(json.dumps(stats))


def wall_clock(root, slower=1.0, stall=0.4):
    def stamped(table, _):
        steps = np.array(table["frame_index"])
        times = 0.03 + slower * steps / FPS + 0.002 * np.sin(steps) + stall * (steps > 20)
        return replaced(table, "timestamp", times.astype("f4"))

    retable(root, stamped)


def by_hand(root):
    """What a short script writes: v3.0's names in v2.1, no index or task, doubles, and a loop that ran slow."""

    def stored(table, _):
        table = replaced(table, layout.STATE, table[layout.STATE].to_pylist())
        return table.drop_columns(["index", "task_index"]).append_column("next.done", pa.array([False] * len(table)))

    def stated(info):
        info["features"] = {key: one for key, one in info["features"].items() if key not in layout.BOOKKEEPING}
        info |= {key: info[key].replace("episode_chunk", "chunk_index") for key in ("data_path", "video_path")}

    wall_clock(root, slower=1.1, stall=0)
    retable(root, stored)
    restate(root, stated)


def sliced(root):
    """Cut out of a larger v3.0 dataset: a list without its files, made-up paths, and single numbers in any form."""
    rows = [{key: value for key, value in row.items() if "/" not in key} for row in listed(root)]
    pq.write_table(pa.Table.from_pylist(rows), next(root.glob("meta/episodes/*/*")))

    def stored(table, _):
        table = table.append_column("force", pa.array(np.ones(len(table))))
        return table.append_column("grip", pa.array([[1]] * len(table)))

    def stated(info):
        info["features"] |= {"force": {"dtype": "float32", "shape": []}, "grip": {"dtype": "float32", "shape": [1]}}
        info |= {key: info[key].replace("file_index", "episode_file") for key in ("data_path", "video_path")}
        del info["features"][FRONT]["names"]

    retable(root, stored)
    restate(root, stated)


def misdescribed(root):
    """An `info.json` from another dataset, over tables that pandas wrote."""

    def stored(table, _):
        steps = np.arange(len(table))
        return table.append_column("__index_level_0__", pa.array(steps)).append_column("note", [["a"] * len(table)])

    def stated(info):
        info["features"][FRONT] |= {"shape": [480, 640, 3], "info": {"video.codec": "av1", "video.fps": 15}}
        info["features"][layout.ACTION]["shape"] = [7]
        info["features"]["next.reward"] = {"dtype": "float32", "shape": [1], "names": None}

    retable(root, stored)
    restate(root, stated)


def renamed_files(root):
    """Episodes that were numbered anew by renaming their files."""
    retable(root, lambda table, number: replaced(table, "episode_index", [number + 4] * len(table)))
    restate(root, lambda info: info.update(chunks_size=2))


def in_radians(root):
    write_statistics(
        root, lambda stats: stats[layout.STATE].update(std=np.radians(stats[layout.STATE]["std"]).tolist())
    )


# The version, what spoils it, and the codes of the repairs.
FAULTS = {
    "wall_clock": ("v2.1", wall_clock, {"timestamps_uneven"}),
    "wall_clock_in_shared_videos": ("v3.0", wall_clock, {"timestamps_uneven"}),
    "by_hand": ("v2.1", by_hand, {"rate_mismatch", "info_wrong"}),
    "sliced": ("v3.0", sliced, {"info_wrong"}),
    "misdescribed": ("v3.0", misdescribed, {"info_wrong", "video_format"}),
    "renamed_files": ("v2.1", renamed_files, {"index_wrong", "info_wrong"}),
    "in_radians": ("v3.0", in_radians, {"stats_wrong"}),
}
