"""Camera-like simulated recordings for the benchmarks: texture, a moving arm and sensor noise, a third of it undone."""

import json
import os
import shutil
from pathlib import Path

import av
import cv2
import numpy as np

FPS, T0, CYCLE = 30, 1_800_000_000.0, 30
SIZES = {"480p": (640, 480), "720p": (1280, 720), "1080p": (1920, 1080)}
# MPEG-4 as OpenCV's VideoWriter writes it. H.264 with x264's B-frames and long groups, at a camera's bit rate.
H264_BITS_A_PIXEL = 0.13
CODECS = {"MPEG-4": ("mpeg4", {"g": "12", "qmin": "3", "qmax": "3"}), "H.264": ("libx264", {"preset": "veryfast"})}


def progress(t):
    """In every 30 s, an attempt from 10 s to 17 s is rewound by 20 s."""
    return 20 * (t // CYCLE) + np.interp(t % CYCLE, [0, 17, 20, 30], [0, 17, 10, 20])


def joints(t):
    return 40 * np.sin(progress(t)[:, None] * np.pi / 10 * np.array([1, 2, 3, 1, 2, 3]) + np.arange(6))


def write_video(path, size, codec):
    """One cycle of 30 s."""
    (width, height), rng = size, np.random.default_rng(0)
    layers = [
        cv2.resize(rng.normal(0, spread, (cells * 3 // 4, cells, 3)), size)
        for cells, spread in ((8, 35), (60, 12), (320, 7))
    ]
    table = cv2.cvtColor((128 + sum(layers)).clip(0, 255).astype(np.uint8), cv2.COLOR_RGB2YUV_I420)
    noise = rng.normal(0, 2.5, (len(table) + 256, width)).round().astype(np.int8)
    with av.open(path, "w") as container:
        stream = container.add_stream(CODECS[codec][0], rate=FPS, options=CODECS[codec][1], width=width, height=height)
        stream.thread_type, stream.bit_rate = "FRAME", int(H264_BITS_A_PIXEL * width * height * FPS)
        for pose in joints(np.arange(CYCLE * FPS) / FPS):
            picture, point = table.copy(), np.array([width / 2, height])
            for angle in np.radians(np.cumsum(pose[:3])):
                end = point + height / 3.5 * np.array([np.sin(angle), -np.cos(angle)])
                cv2.line(picture[:height], point.astype(int).tolist(), end.astype(int).tolist(), 225, height // 16)
                point = end
            top = rng.integers(256)
            picture = cv2.add(picture, noise[top : top + len(table)], dtype=cv2.CV_8U)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "yuv420p")))
        container.mux(stream.encode(None))


def repeat_video(source, target, cycles):
    with av.open(target, "w") as output:
        for cycle in range(cycles):
            with av.open(source) as video:
                stream = output.streams[0] if cycle else output.add_stream_from_template(video.streams.video[0])
                for packet in video.demux(video=0):
                    if packet.size:
                        shift = int(cycle * CYCLE / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        output.mux(packet)


def write_runs(root: Path, video: Path, count: int, cycles: int = 1) -> Path:
    """`count` copies of a run that repeats `video` for `cycles`."""
    first = root / "pi05_0000"
    (first / "recording").mkdir(parents=True)
    repeat_video(video, first / "recording/top.mp4", cycles)
    t, starts = np.arange(cycles * CYCLE * FPS) / FPS, T0 + CYCLE * np.arange(cycles)
    rows = [
        f"{T0 + at:.4f},actual,,{','.join(map(str, pose))}," for at, pose in zip(t, joints(t).round(2), strict=True)
    ]
    for start in starts:
        rows += [f"{start + at},stage,{name},,,,,,," for at, name in ((17, "rewind"), (20, "correct"), (23, "model"))]
        rows += [f"{start + at},gripper_cmd,,,,,,,,{closed}" for at, closed in ((24, 1), (28, 0))]
    (first / "recording/states.csv").write_text("\n".join(["ts,event_type,stage,j0,j1,j2,j3,j4,j5,gripper", *rows]))
    (first / "recording/top_frame_log.csv").write_text(
        "frame_idx,ts\n" + "".join(f"{n},{T0 + at:.4f}\n" for n, at in enumerate(t))
    )
    (first / "recording/top_meta.json").write_text('{"status": "ok"}')
    log = [{"type": "rewind", "segment_start_ts": start + 10, "end_ts": start + 20} for start in starts]
    log += [
        {"type": "correction", "action": "accept", "start_ts": start + 20, "end_ts": start + 23} for start in starts
    ]
    (first / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in log))
    for number in range(1, count):
        shutil.copytree(first, root / f"pi05_{number:04d}", copy_function=os.link)
    for run in root.iterdir():
        (run / f"{run.name}.json").write_text('{"outcome": "success", "recording_enabled": true, "simulated": true}')
    return root
