"""Scripted runs for the tests. Every frame shows its position in the video as a barcode along its top edge."""

import hashlib
import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from in_process import warm

ROOT = Path(__file__).parent.parent
KIT = ROOT.parent / "shared/kit"
BIN = Path(sys.executable).parent
WITH_WORKERS = {"PYTHONPATH": os.environ.get("PYTHONPATH", str(ROOT))}  # For a command that is to start real ones.
T0 = 1_800_000_000.0
BITS = 16

# The arm moves throughout. It is rewound from 4 s to 5 s, to where it was at 2 s, and then corrected until 7 s.
REWIND = {
    "stages": [(0, "model"), (4, "rewind"), (5, "correct"), (7, "model")],
    "log": [
        {"type": "rewind", "segment_start_ts": T0 + 2, "end_ts": T0 + 5},
        {"type": "correction", "action": "accept", "start_ts": T0 + 5, "end_ts": T0 + 7},
    ],
    "progress": lambda t: np.interp(t, [0, 4, 5, 100], [0, 4, 2, 97]),
}


def sweep(progress, joints=6):
    """Joints that never all rest, as a function of how far along the task is."""
    return 30 * np.sin(np.asarray(progress)[..., None] * 0.7 + np.arange(joints))


def barcoded(number, size=(96, 72), joints=(0, 0)):
    """A picture with a barcode, a red square, and a disc that follows the first two joints."""
    width, height = size
    picture = np.full((height, width, 3), 120, np.uint8)
    picture[-height // 4 :, : width // 4] = (200, 30, 30)
    centre = (16 * np.array([width * (0.6 + joints[0] / 120), height * (0.5 + joints[1] / 120)])).astype(int)
    cv2.circle(picture, centre.tolist(), 2 * height, (240, 240, 60), -1, cv2.LINE_AA, 4)
    picture[: height // 10] = 255 * (number >> (np.arange(width) * BITS // width) & 1)[:, None]
    return picture


def barcode(picture):
    """The position that a picture, or a picture file, shows."""
    picture = cv2.imread(str(picture)) if isinstance(picture, Path) else picture
    height, width = picture.shape[:2]
    cells = (picture[height // 20, int((bit + 0.5) * width / BITS)].mean() for bit in range(BITS))
    return sum(1 << bit for bit, value in enumerate(cells) if value > 127)


_VIDEOS = {}  # Most tests ask for one of the same few.


def write_video(path, pictures, codec="mpeg4", options=None, pts=None, prepare=None, convert=None):
    """Encode RGB pictures. `prepare` may set up the stream, and `convert` may replace each frame."""
    if prepare or convert or pts is not None:
        return _encode(path, pictures, codec, options, pts, prepare, convert)
    pictures = [np.array(picture, order="C") for picture in pictures]
    key = Path(path).suffix, codec, repr(options), *((picture.shape, zlib.crc32(picture)) for picture in pictures)
    if key in _VIDEOS:
        Path(path).write_bytes(_VIDEOS[key])
    else:
        _encode(path, pictures, codec, options)
        _VIDEOS[key] = Path(path).read_bytes()


def _encode(path, pictures, codec, options, pts=None, prepare=None, convert=None):
    reformatter = VideoReformatter()  # Setting one up costs more than a frame.
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=30, options=options or {})
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.height, stream.width = picture.shape[:2]
                stream.bit_rate = 4_000_000 if codec == "mpeg4" else 0
                stream.thread_count = 1
                if prepare:
                    prepare(stream)
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame = convert(frame) if convert else reformatter.reformat(frame, format="yuv420p", threads=1)
            frame.pts = number if pts is None else int(pts[number])
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def write_run(
    root,
    stem="pi05_a",
    *,
    seconds=10,
    joints=6,
    stages=((0, "model"),),
    gripper=((8, 1),),
    log=(),
    result=None,
    progress=lambda t: t,
    motion=None,
    picture=barcoded,
    camera_fps=15,
    size=(96, 72),
    **video,
):
    """Write a run and return its folder. `stages` and `gripper` hold (seconds after T0, value) pairs."""
    run = Path(root, stem)
    (run / "recording").mkdir(parents=True)
    motion = motion or (lambda t: sweep(progress(t), joints))
    times, blank = np.arange(round(seconds * 20) + 1) / 20, "," * joints
    rows = [(t, f"actual,,{','.join(map(str, pose.round(3)))},") for t, pose in zip(times, motion(times), strict=True)]
    rows += [(t, f"stage,{stage},{blank}") for t, stage in stages]
    rows += [(t, f"gripper_cmd,,{blank}{value}") for t, value in gripper]
    header = f"ts,event_type,stage,{','.join(f'j{joint}' for joint in range(joints))},gripper\n"
    (run / "recording/states.csv").write_text(header + "".join(f"{T0 + t:.4f},{row}\n" for t, row in sorted(rows)))
    taken = np.arange(round(seconds * camera_fps) + 1) / camera_fps
    frame_log = "frame_idx,ts\n" + "".join(f"{number},{T0 + t:.4f}\n" for number, t in enumerate(taken))
    (run / "recording/top_frame_log.csv").write_text(frame_log)
    pictures = (picture(number, size, pose) for number, pose in enumerate(motion(taken)))
    write_video(run / "recording/top.mp4", pictures, **video)
    (run / "recording/top_meta.json").write_text('{"status": "ok"}')
    (run / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in log))
    set_result(run, **(result or {}))
    return run


def set_result(run, **keys):
    (run / f"{run.name}.json").write_text(json.dumps({"outcome": "success", "recording_enabled": True, **keys}))


def edit(path, old, new, count=-1):
    """Replace text that is known to be in a file."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, count))


def codes(row):
    """A row's findings as {code: severity}."""
    return {finding["code"]: finding["severity"] for finding in row["findings"]}


def snapshot(folder, skip=()):
    """A digest of every file under a folder, and None for every folder, by relative path."""
    paths = (path for path in sorted(Path(folder).rglob("*")) if path.relative_to(folder).parts[0] not in skip)
    return {str(p.relative_to(folder)): hashlib.md5(p.read_bytes()).hexdigest() if p.is_file() else None for p in paths}


def command(*words, cwd, **options):
    """Run one of the environment's commands as a user would."""
    words = [str(BIN / words[0]), *map(str, words[1:])]
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    options["env"] = {**options.get("env", os.environ), **warm.WAITED_FOR}
    return subprocess.run(words, cwd=cwd, capture_output=True, text=True, timeout=600, **options)
