"""An export says what its columns mean, and merges only what means the same. Its advice is right when followed."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from lerobot_data import NAMES, ROWS, frames_of, poses, rows_of, write_lerobot
from support import barcoded, sweep

import corrnb
from corrnb.cli.main import main
from corrnb.export import export_dataset
from corrnb.lerobot import layout
from corrnb.robot import Description

STEPS = 100


def export(dataset="mine", **options):
    return export_dataset(dataset, "out", progress=False, workers=1, **options)


def written(key=layout.STATE):
    return np.array(rows_of(Path("out"))[key].to_pylist(), "f4")


def stored(name):
    return json.loads(Path("out", name).read_text())


def described():
    return Description.from_json(stored(layout.SIDE_FILE)["description"])


def record(project, cameras=("top",), released=False, unit="degrees"):
    """An SO-101's gripper, open at 31.7, is told 0 and stops at 30 on a block."""
    arm = {"joints": NAMES[:5], "grippers": ["gripper.pos:100:0"], "cameras": cameras, "unit": unit}
    with corrnb.Recorder(project.a, **arm, task="lift", rate=30, actions="commands") as recorder:
        for tick in range(STEPS):
            t, closed = tick / 30, tick >= 50
            pose = sweep(t, 5) * (np.pi / 180 if unit == "radians" else 1)
            recorder.joints(pose, t, grippers={"gripper.pos": 30 if closed else 31.7})
            recorder.command(pose, t)
            recorder.gripper(0 if closed else 31.7, t)
            for camera in cameras:
                recorder.frame(barcoded(tick, joints=sweep(t, 5)), t, camera=camera)
        recorder.outcome("success")
    if released:
        result = json.loads((path := project.a / f"{project.a.name}.json").read_text())
        path.write_text(json.dumps({key: value for key, value in result.items() if key != "description"}))
    project.build(**{"fps": 30} if released else {})


def theirs(change=lambda values: values, action=None, names=NAMES, cameras=("top",), robot_type="so101_follower"):
    def columns(number):
        state = change(poses(number)[40:140])
        return {layout.STATE: state, layout.ACTION: action(state) if action else state}

    root = write_lerobot("theirs", episodes=1, columns=columns, names=names, cameras=cameras)
    info = json.loads((root / layout.INFO).read_text())
    (root / layout.INFO).write_text(json.dumps(info | {"robot_type": robot_type}))
    return root


def restated(said):
    """Run the check that a message gives. Returns the dataset that it makes."""
    command = re.search(r"`corrnb (.*)`, and give the dataset (\S+)", said)
    assert main([*shlex.split(command[1]), "--no-report"]) == 0
    return command[2]


def follow(said):
    """Export as a message says."""
    flags = shlex.split(re.search(r"export with (--\S+=\S+|--\S+ \S+)", said)[1].rstrip("."))
    mixed = ["--with", "theirs"] if Path("theirs").exists() else []
    assert main(["export", "--dataset", "mine", "--out", "out", *mixed, *flags]) == 0


def refusal(demos="theirs"):
    with pytest.raises(corrnb.Refusal) as refused:
        export(demos=demos)
    return str(refused.value)


@pytest.fixture
def configuration(monkeypatch):
    """Loads the export's configuration. Of openpi it needs only places to put its own transforms and metadata."""
    transforms = MagicMock(DataTransformFn=object, Group=SimpleNamespace)
    training = MagicMock()
    modules = {"openpi": MagicMock(transforms=transforms), "openpi.models": MagicMock(), "openpi.training": training}
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)

    def load():
        module = SimpleNamespace(**runpy.run_path("out/openpi_config.py"))
        monkeypatch.setattr("dataclasses.replace", lambda config, **_: config)
        module.get_configs()
        return module, training.config.TrainConfig.call_args.kwargs["policy_metadata"]

    return load


@pytest.mark.parametrize("words", [["--policy.dir=kept/pi05/cups/2999/"], ["--policy.dir", "kept/pi05/cups/2999"]])
def test_a_server_is_named_for_its_checkpoint(project, configuration, monkeypatch, words):
    record(project)
    export()
    monkeypatch.setattr("sys.argv", ["serve_policy.py", *words, "--port=8000"])
    assert configuration()[1]["name"] == "out/cups/2999"


@pytest.mark.parametrize("unit", ["degrees", "radians"])
def test_a_described_run_is_written_in_its_robots_values(project, configuration, unit):
    record(project, unit=unit)
    assert "gripper-values" not in str(export())
    assert written()[[10, 80], 5].tolist() == np.float32([31.7, 30]).tolist() and written("action")[80, 5] == 0
    assert np.allclose(written()[0, :5], sweep(0, 5) * (np.pi / 180 if unit == "radians" else 1), atol=1e-2)
    state, action = described().state, described().action
    assert (state[0].unit, state[5].ends, action[0].mode, described().fps) == (unit, (100, 0), "commands", 30)
    export(gripper_values="0,1")
    assert written()[80, 5] == pytest.approx(0.7) and described().action[5].ends == (0, 1)
    announced = configuration()[1]
    assert announced["name"] == "out" and Description.from_json(announced["description"]) == described()


def test_a_released_run_gives_what_it_gave_with_advice(project):
    record(project, released=True)
    said = str(export())
    assert written()[10, 5] == pytest.approx(0.683) and described().state[5].ends == (0, 1)
    follow(said)
    assert written()[10, 5] == pytest.approx(31.7)
    theirs()
    export(demos="theirs")
    assert written()[10, 5] == pytest.approx(31.7)


def test_cameras_are_paired_and_no_value_is_stretched(project):
    record(project, cameras=("top", "wrist"))
    theirs(lambda values: values[:, ::-1], names=NAMES[::-1], cameras=("wrist", "front"))
    result = export(demos="theirs")
    assert written()[10, 5] == np.float32(31.7) and np.array_equal(written()[-100:], poses(0)[40:140].astype("f4"))
    assert frames_of(result.path, layout.camera_key("wrist"))[-100:] == list(range(100))
    assert frames_of(result.path, layout.CAMERA)[-100:] == list(range(20_000, 20_100))


def test_a_camera_or_a_column_goes_only_when_that_is_asked(project):
    record(project)
    theirs(cameras=("wrist", "front"))
    follow(refusal())
    assert frames_of(Path("out"), layout.CAMERA)[-1] == 20_099 and len(described().cameras) == 1
    theirs(lambda values: np.hstack([values[:, :1] / 9, values]), names=["lift.effort", *NAMES])
    follow(refusal())
    assert np.array_equal(written()[-100:], poses(0)[40:140].astype("f4"))


def test_a_guess_changes_no_value_until_it_is_stated(project):
    record(project)
    opening = lambda values: np.column_stack([values[:, :5], 100 * (values[:, 5] > 30)])  # noqa: E731
    theirs(lambda values: opening(values) * ([np.pi / 180] * 5 + [0.01]), robot_type="arm")
    assert "seems to be in radians" in (said := refusal())
    assert "seems to be 1 when open" in (said := refusal(restated(said)))
    export(demos=restated(said))
    assert np.allclose(written()[-100:], opening(poses(0)[40:140]), atol=1e-4) and written()[10, 5] == np.float32(31.7)


def test_deltas_are_never_taken_from_deltas(project, configuration):
    theirs(action=lambda state: np.column_stack([np.gradient(state[:, :5], axis=0), state[:, 5]]))
    assert "subtracts the state from no column" in str(export("theirs", delta_actions=True, horizon=1))
    assert np.allclose(stored("norm_stats.json")["norm_stats"]["actions"]["mean"], written("action").mean(0), atol=1e-4)
    assert not configuration()[0].DELTA
    shutil.rmtree("out")
    record(project)
    assert "are deltas" in (said := refusal()) and export(demos=restated(said)).episodes == 2


def test_each_target_loses_the_column_that_it_drives(project, configuration):
    root = theirs(lambda values: np.hstack([values[:, :1] / 9, values]), lambda state: state[:, 1:] + 1)
    info = json.loads((root / layout.INFO).read_text())
    info["features"][layout.STATE]["names"] = ["lift.effort", *NAMES]
    (root / layout.INFO).write_text(json.dumps(info))
    copy = corrnb.clean(root, "cleaned", report=False, progress=False).copy.path
    assert len(Description.from_json(json.loads((copy / layout.SIDE_FILE).read_text())["description"]).state) == 7
    export("cleaned", delta_actions=True, horizon=1)
    state, actions = written(), written("action")
    mean = stored("norm_stats.json")["norm_stats"]["actions"]["mean"]
    assert np.allclose(mean, [1] * 5 + [actions[:, 5].mean()], atol=1e-4) and len(state) < ROWS
    steps = configuration()[0].arm_transforms(SimpleNamespace(action_horizon=1))
    data = steps.inputs[1]({"state": state[9], "actions": actions[9:10]})
    assert np.allclose(data["actions"], [[1] * 5 + [actions[9, 5]]], atol=1e-4)
    data = {key: np.pad(value, [(0, 0)] * (value.ndim - 1) + [(0, 25)]) for key, value in data.items()}
    assert np.allclose(steps.outputs[1](steps.outputs[0](data))["actions"], actions[9:10])


def test_a_build_is_compared_with_a_lerobot_dataset(project):
    record(project)
    theirs()
    assert corrnb.build("mine", check_with="theirs", image_side=96, progress=False).problems == []
    assert corrnb.open_dataset("mine").info["comparison"]["reference"].endswith("theirs")
    theirs(cameras=("top", "wrist"))
    assert "wrist" in project.build(check_with="theirs").problems[0]
