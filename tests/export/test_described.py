"""Each column of a LeRobot dataset is taken for what it is, and a guess harms nothing."""

import html
import json
import re

import numpy as np
import pytest
from lerobot_data import FPS, MOVING, NAMES, OPENING, ROWS, TIMES, origins, poses, write_lerobot
from support import KIT, barcoded, codes, edit, write_video

import corrnb
from corrnb.lerobot import layout
from corrnb.lerobot.reader import LeRobot
from corrnb.recording.columns import kind_by_name
from corrnb.recording.inference import infer_settings
from corrnb.report.report import Report
from corrnb.settings.values import Settings

DRIVING = (TIMES > 4.2) & (TIMES < 5.8)  # While the arm rests.
JOINTS = NAMES[:5]


def write(state, action=None, names=NAMES, action_names=None, robot="other", cameras=(), episodes=2, **more):
    """`state(number)` and `action(number)` give an episode's tables."""
    tables = {layout.STATE: state, layout.ACTION: action or state, **more}
    root = write_lerobot("theirs", "v2.1", episodes, cameras, lambda n: {k: f(n) for k, f in tables.items()}, names)
    info = json.loads((root / layout.INFO).read_text()) | {"robot_type": robot}
    if action_names:
        info["features"][layout.ACTION]["names"] = action_names
    (root / layout.INFO).write_text(json.dumps(info))
    return root


def described(**settings):
    return infer_settings(LeRobot("theirs"), Settings(**settings)).settings.described


def clean(**options):
    return corrnb.clean("theirs", "out", report=False, progress=False, **options)


def kept(result, number=0):
    return {row for episode, row in origins(result.copy.path) if episode == number}


def beside(*more):
    return lambda number: np.column_stack([poses(number), *more])


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        (
            "joint",
            "shoulder_pan.pos wrist_roll kLeftElbow arm2_j6 joint_positions_3 left.joint_7.pos q3 current_joint_1",
        ),
        ("gripper", "gripper.pos left_gripper Jaw state/left_effector/position[0] gripper_position gripper_width"),
        ("finger", "kRightHandThumbBend left_hand.joint_10.pos index_mcp panda_finger_joint1"),
        ("velocity", "x.vel theta.vel joint_0_vel base_vx gripper.vel linear_x action/robot/velocity[1]"),
        ("position", "x ee_pos_z gripper_x state/end/position[4] cartesian_position_2 delta_x"),
        ("rotation", "roll qw ee.yaw axis_angle1 state/end/orientation[0] cartesian_position_5 tcp_pose_6"),
        ("sensor", "joint/current_value[3] elbow.current gripper_effort wrench[2] fz timestamp motor_2_temp"),
        ("unknown", "state_3 mode 肩"),
    ],
)
def test_a_name_suggests_a_kind(kind, names):
    assert {name: kind_by_name(name) for name in names.split()} == dict.fromkeys(names.split(), kind)


@pytest.mark.parametrize(
    ("names", "speed"), [([*NAMES, "x.vel"], 0.1), ([*NAMES, "theta.vel"], 90), ([*NAMES, "wheel"], 0.1), (None, 0.1)]
)
def test_a_steady_drive_is_no_pause_and_no_jump(project, names, speed):
    write(beside(speed * DRIVING), names=names)
    result = clean()
    assert result.copy.episodes == 2 and set(np.flatnonzero(DRIVING)) <= kept(result) and len(kept(result)) < ROWS - 60
    assert all(codes(row).keys() <= {"actions_copied"} for row in result.checked.index.values())


@pytest.mark.parametrize("key", ["observation.base_velocity", "observation.environment_state"])
def test_motion_in_another_feature_is_no_pause(project, key):
    values = 0.1 * DRIVING if "velocity" in key else np.cumsum(DRIVING) / 100
    write(poses, **{key: lambda number: values})
    assert set(np.flatnonzero(DRIVING)) <= kept(clean())
    assert len(set(np.flatnonzero(DRIVING)) & kept(clean(other_features="none"))) < 20


def test_a_column_of_unknown_kind_keeps_a_row_while_it_changes(project):
    write(beside(500 + np.cumsum(DRIVING) / 1000), names=[*NAMES, "mystery"])
    rows = kept(clean())
    assert set(np.flatnonzero(DRIVING)) <= rows and min(rows) > 30


def test_fingers_currents_and_a_roll_near_pi_are_not_joints(project):
    rng = np.random.default_rng(0)
    more = 255.0 * (TIMES > 5), rng.normal(0, 300, ROWS), np.where(TIMES > 3, -3.14, 3.14), TIMES + 1.7e3
    write(beside(*more), names=[*NAMES, "hand.thumb", "elbow.current", "ee.roll", "timestamp"], cameras=["front"])
    result = clean()
    assert all(codes(row).keys() <= {"actions_copied"} for row in result.checked.index.values())
    assert set(range(140, 175)) <= kept(result) and min(kept(result)) > 30  # The fingers' motion is guarded.
    episode = result.checked.dataset.episodes()[0]
    assert episode.timeline().robot.names == tuple(NAMES) and episode.arrays()["state"].shape[1] == 10
    assert corrnb.export.export_dataset("theirs", size="16x16", progress=False).steps == result.copy.steps


def test_a_guess_warns_where_a_statement_fails(project):
    write(lambda number: poses(number) + np.outer((TIMES > 3) * number, [60, 0, 0, 0, 0, 0]))
    assert codes(clean().checked.index["episode_000001"])["joint_jump"] == "warn"
    assert clean(kinds="motor_*:joint:degrees").copy.left_out == {"episode_000001": "check:joint_jump"}
    assert corrnb.build("theirs", report=False).totals["episodes"] == 1  # The statement is remembered.
    edit(project.path / "theirs" / layout.INFO, '"other"', '"so101_follower"')
    assert clean().copy.episodes == 1


def test_a_guess_does_not_come_back_as_a_statement(project):
    write(lambda number: np.radians(poses(number)))
    first = corrnb.check("theirs", report=False).dataset.settings.described
    again = corrnb.build("theirs", report=False)
    assert again.dataset.settings.described == first and set(again.done.values()) == {"unchanged"}
    assert first.state[0].scale_basis == first.state[5].scale_basis == "guessed"


def with_gripper(values):
    return lambda number: np.column_stack([poses(number)[:, :5], values])


def test_grippers_are_found_where_they_are_and_nowhere_else(project, tmp_path, monkeypatch):
    def grippers(folder, *tables, **options):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        write(*tables, **options)
        found = described()
        return [[one.ends for one in part if one.kind == "gripper"] for part in (found.state, found.action)]

    flicker = np.random.default_rng(0).choice([-0.03038, -0.03035], ROWS)
    assert grippers("still", with_gripper(flicker), names=None) == [[], []]
    assert grippers("unnamed", poses, names=None) == [[(60, 5)]] * 2
    only = grippers("action", lambda n: poses(n)[:, :5], with_gripper(TIMES > 3), names=JOINTS, action_names=NAMES)
    assert only == [[], [(0, 1)]]
    told = np.interp(TIMES, [1, 1.2, 3, 3.2], [0, 80, 80, 0])  # It starts shut, opens, and closes on something.
    held = np.where(TIMES > 3, np.maximum(told, 30), told)
    assert grippers("shut", with_gripper(held), with_gripper(told)) == [[(80, 0)]] * 2
    assert grippers("known", with_gripper(OPENING[::-1]), robot="so100") == [[(100, 0)]] * 2


def step(number):
    return np.diff(poses(number, 0), axis=0, append=poses(number, 0)[-1:])


@pytest.mark.parametrize(
    ("mode", "action"),
    [
        ("next_state", lambda n: np.vstack([poses(n)[1:], poses(n)[-1:]])),
        ("commands", lambda n: np.roll(poses(n, 0), -4, axis=0) + 2),
        ("deltas", step),
        ("velocities", lambda n: FPS * step(n)),
    ],
)
def test_what_the_action_asks_for(project, mode, action):
    write(poses, action)
    assert [(one.mode, one.drives) for one in described().action[:5]] == [(mode, name) for name in JOINTS]
    stated = described(action_type="commands", drives=("motor_0.pos:motor_1.pos",)).action[0]
    assert (stated.mode, stated.mode_basis, stated.drives) == ("commands", "stated", "motor_1.pos")


def test_a_steady_step_against_something_that_does_not_give_is_no_pause(project):
    write(poses, lambda number: step(number) + np.outer(DRIVING, [0.5, 0, 0, 0, 0, 0]))
    assert set(np.flatnonzero(DRIVING)) | set(MOVING) <= kept(clean())


def test_a_camera_on_the_robot_is_known_by_its_pictures(project, monkeypatch):
    root = write(poses, cameras=["top", "cam1"], episodes=3)
    ground = np.kron(np.random.default_rng(0).integers(0, 255, (9, 60, 3), np.uint8), np.ones((8, 8, 1), np.uint8))
    for number, path in enumerate(sorted(root.glob("videos/*/*top/*"))):
        write_video(path, (ground[:, 30 * number + row :][:, :96].copy() for row in range(ROWS)))
    result = corrnb.check(root, report=False)
    assert [(one.camera, one.on_robot) for one in result.dataset.settings.described.cameras] == [
        ("cam1", False),
        ("top", True),
    ]
    assert "Camera top" not in str(result)
    write_video(path, map(barcoded, range(ROWS)))
    monkeypatch.setattr("corrnb.recording.describing.seen_mount", None)  # It is not guessed again.
    assert corrnb.check(root, report=False).dataset.settings.robot.on_robot("top")
    assert not corrnb.check(root, report=False, moving_cameras="none").dataset.settings.robot.on_robot("top")


def test_the_reports_lines_confirm_the_description_and_can_correct_it(project):
    write(beside(0.1 * DRIVING, 0 * TIMES), names=[*NAMES, "<b>x.vel", "hand[0]"], cameras=["front"])
    dataset = corrnb.check("theirs", report=False).dataset
    page = str(Report(dataset).dataset.html)
    assert "gripper.pos open, at 60 (front)" in page and "gripper.pos closed, at 5" in page and "<b>x" not in page
    lines = html.unescape(re.search(r"<code>(\[theirs\].*?)</code>", page, re.DOTALL)[1])
    (project.path / "settings.ini").write_text(lines)
    before, after = dataset.settings.described, corrnb.check("theirs", report=False).dataset.settings.described
    for old, new in zip(before.state + before.action, after.state + after.action, strict=True):
        assert (new.kind, new.unit, new.ends, new.mode, new.basis) == (old.kind, old.unit, old.ends, old.mode, "stated")
    edit(project.path / "settings.ini", "gripper.pos:60:5", "gripper.pos:5:60")
    assert "open at 5 and closed at 60" in str(corrnb.check("theirs", report=False))


@pytest.mark.parametrize(
    ("setting", "value", "said"),
    [
        ("kinds", "moter_0.pos:joint", "'motor_0.pos'"),
        ("kinds", "motor_0.pos:wheel", "The kinds are"),
        ("drives", "motor_0.pos:elbow", "no column 'elbow'"),
        ("moving_cameras", "wrist", "no camera 'wrist'"),
    ],
)
def test_a_mistyped_statement_is_refused(project, setting, value, said):
    write(poses)
    with pytest.raises(corrnb.Refusal, match=said):
        clean(**{setting: value})


@pytest.mark.skipif(not KIT.is_dir(), reason="needs the kit")
def test_the_kit(project):
    based = corrnb.clean(KIT / "faults/lerobot/base_drives_steadily", "out", report=False, progress=False)
    source = LeRobot(based.checked.dataset.settings.source)
    driving = np.flatnonzero(source.columns(source.entries[0], [layout.STATE])[layout.STATE][:, 6])
    assert len(driving) == 80 and set(driving) <= kept(based) & kept(based, 1)
    pointing = corrnb.check(KIT / "faults/lerobot/hand_points_down", report=False)
    assert not any(row["findings"] for row in pointing.index.values())
