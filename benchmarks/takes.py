"""A run held in memory, so that a fault can be put into it and the build's own checks run in a few milliseconds."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import av
import cv2
import numpy as np

from corrnb.building.job import Job
from corrnb.building.one_run import picture_findings
from corrnb.building.pictures import Seen
from corrnb.building.plan import make_plan
from corrnb.dataset.review import RunDecisions
from corrnb.recording.run import Recording, read_run
from corrnb.recording.signals import unwrapped
from corrnb.settings.values import Settings
from corrnb.steps.timeline import make_timeline
from corrnb.video.pictures import make_picture, scaled_size

SIDE = 320
SETTINGS = Settings(checks="warn", image_side=SIDE)


def as_frame(pixels):
    return av.VideoFrame.from_ndarray(pixels, "rgb24")


@dataclass(frozen=True)
class Take:
    """A recording and its pictures. It is its own footage."""

    name: str
    recording: Recording
    path: Path  # The video as it was recorded.
    originals: list
    measured: list  # The build's picture of each original.
    altered: Callable = field(default=lambda position: None)  # The picture at a position, where a fault changed it.

    @classmethod
    def of(cls, run):
        recording = read_run(run, SETTINGS)
        path = recording.frames.footage.path
        with av.open(path) as video:
            stream = video.streams.video[0]
            size = scaled_size(stream.width, stream.height, SIDE)
            frames = (frame.to_ndarray(format="rgb24") for frame in video.decode(stream))
            originals = [cv2.resize(pixels, size, interpolation=cv2.INTER_AREA) for pixels in frames]
        return cls(run.name, recording, path, originals, [make_picture(as_frame(one), SIDE, 90) for one in originals])

    @property
    def states(self):
        return self.recording.states

    @property
    def frames(self):
        return self.recording.frames

    @cached_property
    def timeline(self):
        return make_timeline(self.recording, SETTINGS)

    def with_states(self, **changes):
        return replace(self, recording=replace(self.recording, states=replace(self.states, **changes)))

    def with_frames(self, **changes):
        return replace(self, recording=replace(self.recording, cameras={"top": replace(self.frames, **changes)}))

    def with_log(self, **changes):
        return replace(self, recording=replace(self.recording, log=replace(self.recording.log, **changes)))

    def pixels(self, position):
        altered = self.altered(position)
        return self.originals[position] if altered is None else altered

    def picture(self, position):
        altered = self.altered(position)
        return self.measured[position] if altered is None else make_picture(as_frame(altered), SIDE, 90)

    def read(self, positions, use, threads=1):
        return {position: use(position, as_frame(self.pixels(position))) for position in sorted(map(int, positions))}

    def codes(self, pictures=True):
        """What a build finds. Without `pictures`, only the checks of the logs and the joints run."""
        recording = replace(self.with_frames(footage=self).recording, states=unwrapped(self.states))
        plan = make_plan(recording, SETTINGS)
        found = plan.findings
        if pictures:
            seen = {}
            if plan.pairing:
                each = [self.picture(position) for position in plan.pairing.frames.tolist()]
                measured = {name: np.array([getattr(one, name) for one in each]) for name in ("thumbnail", "sharpness")}
                seen["top"] = Seen(measured, each[0].size, 0, lambda step: each[step].jpeg)
            job = Job(self.name, self.path, self.path, SETTINGS, RunDecisions(), {}, key="")
            found = found + picture_findings(job, recording, plan, seen)
        return {finding["code"] for finding in found}

    def write(self, run):
        """Write it as a run's folder, with its video encoded again."""
        states, folder = self.states, run / "recording"
        folder.mkdir(parents=True)
        rows = [f"{t:.4f},stage,{stage},,,,,,," for t, stage in zip(states.stage_times, states.stages, strict=True)]
        rows += [
            f"{t:.4f},gripper_cmd,,,,,,,,{x:g}" for t, (x,) in zip(states.gripper_times, states.gripper, strict=True)
        ]
        rows += [f"{t:.4f},actual,,{','.join(map(str, x))}," for t, x in zip(states.times, states.joints, strict=True)]
        (folder / "states.csv").write_text("\n".join(["ts,event_type,stage,j0,j1,j2,j3,j4,j5,gripper", *rows]))
        rows = [f"{number},{t:.4f}" for number, t in zip(self.frames.numbers, self.frames.times, strict=True)]
        (folder / "top_frame_log.csv").write_text("\n".join(["frame_idx,ts", *rows]))
        log = [{"type": "rewind", "segment_start_ts": a, "end_ts": b} for a, b in self.recording.log.windows]
        (run / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in log))
        (run / f"{run.name}.json").write_text(json.dumps(self.recording.result))
        shutil.copyfile(self.path.with_name("top_meta.json"), folder / "top_meta.json")
        with av.open(folder / "top.mp4", "w") as video:
            height, width = self.originals[0].shape[:2]
            stream = video.add_stream("libx264", 30, {"preset": "ultrafast", "crf": "18"}, width=width, height=height)
            for position in range(len(self.originals)):
                video.mux(stream.encode(as_frame(self.pixels(position))))
            video.mux(stream.encode(None))
