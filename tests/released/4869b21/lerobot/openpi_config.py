"""Trains and serves pi0.5 on the corrnb export that this file lies in.

Link it into an openpi checkout, so that it can still find the export:

    ln -s /path/to/export/openpi_config.py src/openpi/training/misc/corrnb_config.py

In src/openpi/training/config.py, add `import openpi.training.misc.corrnb_config as corrnb_config` to the imports and
`*corrnb_config.get_configs(),` to the list _CONFIGS. If you copy this file instead, set CORRNB_EXPORT to the export.
"""

import dataclasses
import os
import pathlib

import numpy as np

from openpi import transforms
from openpi.models import pi0_config
from openpi.training import weight_loaders

EXPORT = pathlib.Path(os.environ.get("CORRNB_EXPORT") or pathlib.Path(__file__).resolve().parent).absolute()

# norm_stats.json was computed for these. To change one, export again.
COLUMNS = ['pan', 'lift', 'flex', 'jaw']
IS_JOINT = (True, True, True, False)
HORIZON = 50
DELTA = False
FPS = 10

# The observation's key for each of the model's views, and the dataset's feature for each key.
VIEWS = {'base_0_rgb': 'image', 'left_wrist_0_rgb': 'wrist_image'}
FEATURES = {'image': 'observation.images.top', 'wrist_image': 'observation.images.wrist'}


def _as_bytes(picture):
    """LeRobot gives floats with the channels first. The robot sends bytes with the channels last."""
    picture = np.asarray(picture)
    return picture if picture.dtype == np.uint8 else np.rint(picture * 255).astype(np.uint8).transpose(1, 2, 0)


@dataclasses.dataclass(frozen=True)
class ArmInputs(transforms.DataTransformFn):
    """Gives each camera to its view, and masks the views that have none."""

    def __call__(self, data):
        seen = {view: _as_bytes(data[key]) for view, key in VIEWS.items()}
        blank = np.zeros_like(seen["base_0_rgb"])
        views = {view: seen.get(view, blank) for view in ("base_0_rgb", "left_wrist_0_rgb", "right_wrist_0_rgb")}
        masks = {view: np.bool_(view in seen) for view in views}
        numbers = {key: np.array(data[key], np.float32) for key in ("state", "actions") if key in data}
        return {"image": views, "image_mask": masks, "prompt": data["prompt"], **numbers}


@dataclasses.dataclass(frozen=True)
class ArmOutputs(transforms.DataTransformFn):
    """Drops the model's padding."""

    def __call__(self, data):
        return {"actions": np.asarray(data["actions"])[..., : len(COLUMNS)]}


def arm_transforms(model):
    if model.action_horizon != HORIZON:
        raise ValueError(f"norm_stats.json is for a horizon of {HORIZON}. Export with --horizon {model.action_horizon}.")
    mask = IS_JOINT if DELTA else None
    return transforms.Group(
        inputs=[ArmInputs(), transforms.DeltaActions(mask)],
        outputs=[transforms.AbsoluteActions(mask), ArmOutputs()],
    )


def get_configs():
    """pi05_corrnb trains every weight, in over 70 GB of GPU memory. pi05_corrnb_lora needs about 22.5 GB."""
    from openpi.training import config  # That module imports this one.

    keys = {**FEATURES, "state": "observation.state", "actions": "action", "prompt": "prompt"}
    model = pi0_config.Pi0Config(pi05=True, action_horizon=HORIZON)
    full = config.TrainConfig(
        name="pi05_corrnb",
        model=model,
        data=config.SimpleDataConfig(
            repo_id=str(EXPORT),  # LeRobot reads an absolute path in place.
            assets=config.AssetsConfig(assets_dir=str(EXPORT.parent), asset_id=EXPORT.name),
            data_transforms=arm_transforms,
            base_config=config.DataConfig(
                repack_transforms=transforms.Group(inputs=[transforms.RepackTransform(keys)]),
                action_sequence_keys=("action",),
                prompt_from_task=True,
            ),
        ),
        weight_loader=weight_loaders.CheckpointWeightLoader("gs://openpi-assets/checkpoints/pi05_base/params"),
        policy_metadata={"fps": FPS, "horizon": HORIZON, "columns": COLUMNS},
        wandb_enabled=False,
    )
    lora = dataclasses.replace(model, paligemma_variant="gemma_2b_lora", action_expert_variant="gemma_300m_lora")
    frozen = lora.get_freeze_filter()
    return [full, dataclasses.replace(full, name="pi05_corrnb_lora", model=lora, freeze_filter=frozen, ema_decay=None)]
