"""What a build is measured against: references.py plain|floor RUNS_ROOT FRAMES.json OUT.

Both are handed the frames that each step needs, so neither pays for reading tables or for any check.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def plain(videos, needed, out):
    """One process reads every frame with OpenCV, and resizes and writes those that it needs."""
    import cv2

    steps = {}
    for step, position in enumerate(needed):
        steps.setdefault(position, []).append(step)
    for number, video in enumerate(videos):
        (folder := out / str(number)).mkdir(parents=True)
        capture, position = cv2.VideoCapture(str(video)), 0
        while (frame := capture.read()[1]) is not None:
            for step in steps.get(position, ()):
                scale = 640 / max(frame.shape[:2])
                size = round(frame.shape[1] * scale), round(frame.shape[0] * scale)
                small = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
                cv2.imwrite(str(folder / f"{step:06d}.jpg"), small, [cv2.IMWRITE_JPEG_QUALITY, 90])
            position += 1
        assert position > max(needed)


def floor(videos, needed, out):
    """Only decoding, up to the last needed frame, on all cores."""
    import av

    cores, last = os.cpu_count(), max(needed)

    def decode(video):
        with av.open(video) as container:
            stream = container.streams.video[0]
            stream.thread_type, stream.thread_count = "AUTO", max(cores // len(videos), 1)
            assert any(position == last for position, _ in enumerate(container.decode(stream)))

    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(decode, videos))


if __name__ == "__main__":
    kind, root, frames, out = sys.argv[1:]
    videos = sorted(Path(root).glob("*/recording/top.mp4"))
    {"plain": plain, "floor": floor}[kind](videos, json.loads(Path(frames).read_text()), Path(out))
