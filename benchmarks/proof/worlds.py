"""The two tasks, on a table whose colours and light change from run to run, beside a cube that is not to be moved."""

from colorsys import hsv_to_rgb
from typing import Any

import numpy as np

from corrnb.arrays import Floats
from corrnb.simulation.world import BLOCK, BOX_BODY, STARTS, World, model_with

_CUBE = f'size="{BLOCK} {BLOCK} {BLOCK}"'
_DISTRACTOR = f'<body mocap="true"><geom name="distractor" type="box" {_CUBE}/></body>'  # It is seen, and not felt.
_BASE = f'<body><freejoint/><geom name="base" class="solid" {_CUBE} mass=".03"/></body>'
_BASES = np.array([[0.15, 0.08], [0.21, 0.14]])  # The corners of the area in which the lower cube stands.


class Boxing(World):
    """Put the reddish block into the bluish box."""

    model = model_with(_DISTRACTOR + BOX_BODY)

    def set_table(self, random: np.random.Generator) -> None:
        def colour(hue: float, saturation: tuple[float, float] = (0.7, 0.95)) -> tuple[float, float, float]:
            return hsv_to_rgb(
                (hue + random.uniform(-18, 18)) / 360 % 1, random.uniform(*saturation), random.uniform(0.6, 0.9)
            )

        place = self.block[:2]
        while np.linalg.norm(place - self.block[:2]) < 0.05:
            place = random.uniform(*(STARTS + [[-0.01], [0.01]]))
        self.data.mocap_pos[0] = *place, BLOCK
        block, distractor = (self.model.geom(name).id for name in ("block", "distractor"))
        self._colours = dict.fromkeys(range(distractor + 1, self.model.ngeom), colour(220))
        self._colours |= {block: colour(0), distractor: colour(random.choice([60, 290]))}
        self._colours[0] = colour(random.uniform(0, 360), (0, 0.15))  # The table.
        self._light = random.uniform(0.75, 1.2) * random.uniform(0.92, 1.08, 3)
        self._slant = random.normal(0, 0.3, 3)

    def paint(self, scene: Any) -> None:
        geoms = scene.geoms
        for number, colour in self._colours.items():
            geoms[number].rgba[:3] = colour
        light = scene.lights[0]
        light.ambient *= self._light
        light.diffuse *= self._light
        light.dir += self._slant


class Stacking(Boxing):
    """Put the reddish block on a bluish cube of its own size, which stands anywhere in 6 × 6 cm and can be knocked."""

    model = model_with(_DISTRACTOR + _BASE)
    slack = 0.0015

    def set_table(self, random: np.random.Generator) -> None:
        super().set_table(random)
        x, y = random.uniform(*_BASES)
        half_turn = np.arctan2(y, x) / 2
        self.data.qpos[15:] = x, y, BLOCK, np.cos(half_turn), 0, 0, np.sin(half_turn)

    @property
    def goal(self) -> Floats:
        return np.append(self.data.qpos[15:17], 3 * BLOCK + 0.002)

    @property
    def placed(self) -> bool:
        """Whether the block rests on the cube, with the fingers clear of it."""
        x, y, z = np.abs(self.block - self.goal + (0, 0, 0.002))
        still = np.abs(self.data.qvel[8:14]).max() < 0.1
        return bool(max(x, y) < BLOCK and z < 0.001 and still and self.reading[6] < 0.3)


TASKS: dict[str, type[World]] = {"box": Boxing, "stack": Stacking}
