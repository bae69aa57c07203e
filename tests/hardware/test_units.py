"""Each of LeRobot's own robots says its unit, its limits and its gripper's ends, or is refused. None is connected."""

import importlib

import draccus
import pytest
from lerobot.robots import RobotConfig, make_robot_from_config
from servos import write_calibration

from corrnb import Refusal
from corrnb.collect import LeRobotArm

importlib.import_module("lerobot.scripts.lerobot_rollout")  # It registers them.


@pytest.fixture(autouse=True)
def _without_motorbridge(monkeypatch):
    """Two robots ask for that driver when they are made, but use it only to connect."""
    for name in ("yam_follower", "rebot_b601_follower"):
        monkeypatch.setattr(f"lerobot.robots.{name}.{name}.require_package", lambda *_, **__: None)


def arm(kind, tmp_path, **values):
    for name in ("mine", "mine_left", "mine_right"):
        write_calibration(tmp_path, name)
    port = {} if kind.startswith("bi_") else {"port": str(tmp_path / "port")}
    config = {"type": kind, "id": "mine", "calibration_dir": str(tmp_path), **port, **values}
    return LeRobotArm(make_robot_from_config(draccus.decode(RobotConfig, config)))


TWO = {f"{side}_arm_config": {"port": side} for side in ("left", "right")}


@pytest.mark.parametrize(
    ("kind", "values", "unit", "second_joint", "ends"),
    [
        ("so101_follower", {}, "degrees", (-105, 105), [(100, 0)]),
        ("bi_so_follower", TWO, "degrees", (-105, 105), [(100, 0)] * 2),
        ("koch_follower", {}, "scaled", (-100, 100), [(100, 0)]),
        ("omx_follower", {"joint_limits": {"shoulder_lift": [-64, 43]}}, "scaled", (-64, 43), [(100, 0)]),
        ("openarm_follower", {"side": "left", "use_velocity_and_torque": True}, "degrees", (-90, 9), [(-65, 0)]),
        ("rebot_b601_follower", {}, "degrees", (-200, 1), [(-270, 0)]),
        ("yam_follower", {"gravity_compensation": False}, "degrees", (0, 210), [(100, 0)]),
    ],
)
def test_the_robot_says(tmp_path, kind, values, unit, second_joint, ends):
    made = arm(kind, tmp_path, **values)
    assert (made.unit, tuple(made.ranges[:, 1].round()), list(made.robot.gripper_ranges)) == (unit, second_joint, ends)


@pytest.mark.parametrize(
    ("kind", "values", "said"),
    [
        ("so101_follower", {"id": "never_calibrated"}, "lerobot-calibrate"),
        ("yam_follower", {"gravity_compensation": False, "use_degrees": False}, "use_degrees=true"),
        ("lekiwi", {"cameras": {}}, "cannot be rewound"),
    ],
)
def test_what_is_not_known_is_refused(tmp_path, kind, values, said):
    with pytest.raises(Refusal, match=said):
        arm(kind, tmp_path, **values)
