"""What the operator sees of a miss, its rewind and its correction, as a GIF."""

from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageDraw, ImageFont

from corrnb.collect import ScriptedOperator, SimulatedArm, collect
from corrnb.collect.operator import Input, View
from corrnb.collect.screen import overlay
from corrnb.pages import BLUE, GREY, ORANGE, PURPLE
from corrnb.settings.values import Settings

_CAPTIONS = {
    "model": ("The policy drives", BLUE),
    "rewind": ("b: rewind", PURPLE),
    "wait": ("Put back what is marked", GREY),
    "correct": ("c: correct by keys (6× speed)", ORANGE),
}


def _frame(view: View) -> Image.Image:
    picture = view.pictures["top"]
    if view.earlier:
        picture, _ = overlay(picture, view.earlier["top"], Settings().seam_scene_levels)
    frame = Image.fromarray(picture)
    caption, colour = _CAPTIONS[view.mode]
    draw = ImageDraw.Draw(frame)
    font = ImageFont.load_default(frame.height / 17)
    draw.rectangle((0, 0.9 * frame.height, *frame.size), colour)
    draw.text((8, 0.95 * frame.height), caption.replace("×", "x"), "white" if colour == BLUE else "black", font, "lm")
    draw.text((frame.width - 8, 8), "simulated", "white", font, "ra")
    return frame


def animate(path: Path, seed: int = 0, size: tuple[int, int] = (400, 300)) -> list[str]:
    """Film one run of the flawed policy. Returns the mode of each frame.

    An operator is only a function, so one that films can be wrapped round the script.
    """
    arm = SimulatedArm(seed, size, ("top",))
    script = ScriptedOperator(arm)
    views: list[View] = []

    def filming(view: View) -> list[Input]:
        views.append(view)
        return script(view)

    with TemporaryDirectory() as runs:
        collect(arm, operator=filming, out=runs, runs=1, segment=10, real_time=False, check=False)
    shown = [view for at, view in enumerate(views[1:]) if view.mode != "correct" or at % 6 == 0]
    modes = [view.mode for view in shown]
    times = [1500 if pair == ("rewind", "wait") else 100 for pair in zip(["", *modes], modes, strict=False)]
    first, *others = (_frame(view).quantize(64, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE) for view in shown)
    first.save(path, save_all=True, append_images=others, duration=[*times[:-1], 1000], loop=0, optimize=True)
    return modes
