"""Each check, on recordings with its fault and without."""

import re
import shutil
from functools import cache

import cv2
import numpy as np
import pytest
from conftest import Project
from support import REWIND, T0, barcoded, codes, edit, sweep, write_run

from corrnb.simulation.scene import Scene, pose_for

STATES, FRAMES = "recording/states.csv", "recording/top_frame_log.csv"


def arm(t):
    """The demo's arm, going to and fro at an uneven speed."""
    places = np.column_stack([170 + 60 * np.sin(1.1 * t) * np.sin(0.4 * t + 1), 100 + 25 * np.sin(1.9 * t)])
    return np.array([pose_for(place, 0.5 + 0.5 * np.sin(x), 9 * np.sin(x)) for place, x in zip(places, t, strict=True)])


def filmed(change=lambda picture, t: picture, block=lambda t: (60, 50), motion=arm, late=0.0):
    """Options for a run whose camera sees the demo's table, with sensor noise and flicker."""
    scene, rng = Scene(np.zeros(6), np.zeros(2)), np.random.default_rng(0)
    noise = rng.normal(0, 3, (7, 120, 160, 3))

    def picture(number, size, joints):
        t = number / 15
        scene.joints, scene.block = motion(np.array([t - late]))[0], np.array(block(t), float)
        seen = (
            cv2.resize(scene.draw(), size, interpolation=cv2.INTER_AREA) * rng.uniform(0.97, 1.03) + noise[number % 7]
        )
        return change(seen, t).clip(0, 255).astype(np.uint8)

    return {"motion": motion, "picture": picture, "size": (160, 120)}


def during(start, end, change):
    return lambda picture, t: change(picture) if start <= t <= end else picture


def drop_rows(path, start, end, column):
    rows = [line.split(",") for line in path.read_text().splitlines()]
    dropped = [row for row in rows[1:] if start < float(row[column]) - T0 < end and row[1] != "stage"]
    path.write_text("".join(",".join(row) + "\n" for row in rows if row not in dropped))


def rewound(t):
    return arm(REWIND["progress"](t))


def offset(start, end, degrees):
    return lambda t: sweep(REWIND["progress"](t)) + degrees * ((t >= start) & (t < end))[:, None]


def stuck(start, end):
    return lambda number, size, joints: (
        barcoded(0, size) if start <= number / 15 <= end else barcoded(number, size, joints)
    )


def misread(start, end, change):
    def motion(t):
        joints, wrong = sweep(t), (t >= start) & (t <= end)
        joints[wrong, 1] = change(joints[wrong, 1], t[wrong])
        return joints

    return motion


def in_bursts(repeats):
    options = filmed()
    taken = cache(lambda number: options["picture"](number, options["size"], None))
    return options | {"picture": lambda number, *_: taken(number // repeats * repeats)}


def log_every_other_frame(run):
    header, *rows = (run / FRAMES).read_text().splitlines()
    (run / FRAMES).write_text("\n".join([header, *(f"{n},{row.split(',')[1]}" for n, row in enumerate(rows[::2]))]))


BARCODE = {"seam_scene": "warn"}  # The barcode does jump at a seam.
CASES = {
    "plain": ({}, None, {}),
    "rewound": (REWIND | filmed(motion=rewound), None, {}),
    "rewind_unlogged": (REWIND | {"log": []}, None, {"rewind_unlogged": "fail", "seam_jump": "fail"}),
    "torn_log": ({}, lambda run: (run / "log.jsonl").write_text('{"type": "inf'), {"log_line_unreadable": "warn"}),
    "odd_stage": ({"stages": [(0, "calibrate"), (1, "model")]}, None, {"stage_unknown": "warn"}),
    "odd_event": ({}, lambda run: edit(run / STATES, ",actual,", ",target,", 1), {"event_unknown": "warn"}),
    "radians": ({"motion": lambda t: np.radians(sweep(t))}, None, {"joint_units": "fail"}),
    "short_gap": ({}, lambda run: drop_rows(run / STATES, 2, 2.7, 0), {"joint_gap": "warn"}),
    "long_gap": ({}, lambda run: drop_rows(run / STATES, 2, 3.2, 0), {"joint_gap": "fail"}),
    "gap_while_undone": (REWIND, lambda run: drop_rows(run / STATES, 2.5, 4.5, 0), BARCODE),
    "glitch": (REWIND | {"motion": offset(6, 6.09, 40)}, None, {"joint_jump": "fail"}),
    "glitch_while_undone": (REWIND | {"motion": offset(3, 3.09, 40)}, None, BARCODE),
    "short_stall": ({}, lambda run: drop_rows(run / FRAMES, 2, 2.6, 1), {"frame_lag": "warn"}),
    "long_stall": ({}, lambda run: drop_rows(run / FRAMES, 2, 3.4, 1), {"frame_lag": "fail"}),
    "lands_near": (REWIND | {"motion": offset(4.5, 99, 5)}, None, {"seam_jump": "warn"} | BARCODE),
    "lands_far": (REWIND | {"motion": offset(4.5, 99, 15)}, None, {"seam_jump": "fail"}),
    "gripper_left": (REWIND | {"gripper": [(3, 1)]}, None, {"seam_gripper": "warn"} | BARCODE),
    "frozen": ({"picture": stuck(2, 3.5)}, None, {"frozen_camera": "warn"}),
    "frozen_while_undone": (REWIND | {"picture": stuck(2.2, 4.8)}, None, BARCODE),
    "block_moved": (
        REWIND | filmed(motion=rewound, block=lambda t: (60 + 20 * (t > 3), 50)),
        None,
        {"seam_scene": "warn"},
    ),
    "light_changed": (REWIND | filmed(during(3, 99, lambda p: 0.8 * p), motion=rewound), None, {}),
    "late": (filmed(late=0.4), None, {"camera_latency": "warn"}),
    "early": (filmed(late=-0.3), None, {"camera_latency": "warn"}),
    "slightly_late": (filmed(late=0.08), None, {}),
    "tiny_correction": (
        REWIND | {"progress": lambda t: np.interp(t, [0, 4, 5, 7, 99], [0, 4, 2, 2.005, 94])},
        None,
        {"correction_trimmed": "warn"} | BARCODE,
    ),
    "never_closes": ({"gripper": []}, None, {"no_grasp": "warn"}),
    "chatter": ({"gripper": [(3 + n / 5, 1 - n % 2) for n in range(5)]}, None, {"gripper_chatter": "warn"}),
    "second_try": ({"gripper": [(3, 1), (4, 0), (5, 1), (8, 0)]}, None, {}),
    "dark": (filmed(during(3, 4.5, lambda p: 0.1 * p)), None, {"picture_quality": "warn"}),
    "blown": (filmed(during(3, 3.8, lambda p: 3 * p)), None, {"picture_quality": "warn"}),
    "blurred": (filmed(during(3, 4.5, lambda p: cv2.GaussianBlur(p, (0, 0), 2.5))), None, {"picture_quality": "warn"}),
    "black": (filmed(lambda picture, t: 0.02 * picture), None, {"picture_quality": "fail", "frozen_camera": "warn"}),
    "dropout": ({"motion": misread(4, 4.12, lambda joint, t: joint + 12)}, None, {"joint_dropout": "warn"}),
    "reads_zero": ({"motion": misread(3.5, 3.8, lambda joint, t: 0 * joint)}, None, {"joint_dropout": "warn"}),
    "wraps": ({"motion": misread(0, 99, lambda joint, t: (joint + 350) % 360 - 180)}, None, {"joint_wrap": "warn"}),
    "stuck": (filmed() | {"motion": lambda t: arm(np.minimum(t, 3))}, None, {"joints_stuck": "fail"}),
    "rests": (filmed(motion=lambda t: arm(np.minimum(t, 3))), None, {}),
    "stale": ({"picture": stuck(2, 2.7)}, None, {"stale_pictures": "warn"}),
    "bursts": (in_bursts(5), None, {"stale_pictures": "warn"}),
    "half_logged": ({"camera_fps": 30}, log_every_other_frame, {"video_mismatch": "fail"}),
    "knocked_at_the_arm": (
        REWIND | filmed(motion=rewound, block=lambda t: (195 + 16 * (t > 3), 78)),
        None,
        {"seam_scene": "warn"},
    ),
    "dark_while_undone": (REWIND | filmed(during(2.2, 4.8, lambda p: 0.1 * p), motion=rewound), None, {}),
}
ACROSS = ("camera_moved", "outlier", "duplicate")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("checks"))
    for name, (options, spoil, _) in CASES.items():
        run = write_run(project.runs, f"pi05_{name}", **options)
        if spoil:
            spoil(run)
    return project, project.build(image_side=160).index


def found(index, name):
    return {finding["code"]: finding for finding in index[f"pi05_{name}"]["findings"]}


@pytest.mark.parametrize("name", CASES)
def test_a_run_gets_exactly_its_findings(cases, name):
    row, expected = cases[1][f"pi05_{name}"], CASES[name][2]
    assert {code: severity for code, severity in codes(row).items() if code not in ACROSS} == expected
    failed = [code for code, severity in expected.items() if severity == "fail"]
    assert row["reason"] == (f"check:{','.join(failed)}" if failed else "ok")


def test_findings_say_when_where_and_how_much(cases):
    index = cases[1]
    assert found(index, "late")["camera_latency"]["value"] == pytest.approx(0.4, abs=0.05)
    assert found(index, "early")["camera_latency"]["value"] == pytest.approx(-0.3, abs=0.05)
    assert found(index, "long_gap")["joint_gap"]["value"] == pytest.approx(1.2)
    assert found(index, "frozen")["frozen_camera"]["t"] == pytest.approx(2, abs=0.1)
    place = re.findall(r"(\d+)% from the", found(index, "block_moved")["seam_scene"]["message"])
    assert list(map(int, place)) == pytest.approx([100 * 70 / 320, 100 * 50 / 240], abs=2)
    for name in ("dark", "blown", "blurred"):
        assert name in found(index, name)["picture_quality"]["message"]


def test_a_wrapping_joint_invents_no_step(cases):
    joint = cases[0].build(image_side=160, run="pi05_wraps").dataset.episode("pi05_wraps").arrays()["state"][:, 1]
    assert np.abs(np.diff(joint)).max() < 2.5 and np.ptp(joint) == pytest.approx(60, abs=0.1)


def test_advice_fits_the_fault(cases):
    assert "Cut the stretch" not in found(cases[1], "black")["picture_quality"]["message"]
    assert "301 frames" in found(cases[1], "half_logged")["video_mismatch"]["message"]


def test_a_later_sitting_is_one_finding(project):
    for n in range(10):
        write_run(project.runs, f"pi05_{n}", seconds=4, gripper=[(2, 1)], progress=lambda t, n=n: t + n / 99 + (n > 6))
    built = project.build()
    (group,) = built.dataset.info["findings"]
    assert (group["code"], group["value"]) == ("outlier_group", 3) and "pi05_9" in group["message"]
    assert not any("outlier" in codes(row) for row in built.index.values())


def test_the_settings_that_findings_name_put_them_right(cases):
    project = cases[0]
    assert "camera_latency" not in codes(project.row("pi05_late", run="pi05_late", frame_time_shift=-0.4))
    assert project.row("pi05_radians", run="pi05_radians", joint_units="radians")["used"]
    assert "correction_trimmed" not in codes(
        project.row("pi05_tiny_correction", run="pi05_tiny_correction", trim_mid_idle=False)
    )
    row = project.row("pi05_long_gap", run="pi05_long_gap", checks="warn")
    assert row["used"] and codes(row)["joint_gap"] == "warn"


def test_episodes_are_compared_again_at_each_build_without_decoding(project):
    for n in range(5):
        write_run(
            project.runs,
            f"pi05_{n}",
            **filmed(motion=lambda t, n=n: arm(t * (1 + n / 50)), block=lambda t, n=n: (60 + 9 * n, 50)),
        )
    assert not any(row["findings"] for row in project.build().index.values())
    write_run(
        project.runs,
        "pi05_nudged",
        **filmed(lambda picture, t: np.roll(picture, 10, axis=1), motion=lambda t: arm(t * 0.99)),
    )
    write_run(
        project.runs, "pi05_turned", **filmed(lambda picture, t: picture[::-1, ::-1], motion=lambda t: arm(t * 0.98))
    )
    write_run(project.runs, "pi05_long", seconds=30, **filmed())
    write_run(project.runs, "pi05_elsewhere", **filmed(motion=lambda t: arm(t) + [0, 0, 0, 40, 0, 0]))
    copy = shutil.copytree(project.runs / "pi05_1", project.runs / "pi05_copy")
    (copy / "pi05_1.json").rename(copy / "pi05_copy.json")
    flagged = {stem[5:]: list(codes(row)) for stem, row in project.build().index.items() if row["findings"]}
    assert flagged == {
        "nudged": ["camera_moved"],
        "turned": ["camera_moved"],
        "long": ["outlier"],
        "elsewhere": ["outlier"],
        "copy": ["duplicate"],
    }
    again = project.build(outlier_deviations=100)
    assert again.decoded == 0 and set(again.done.values()) == {"unchanged"} and not again.index["pi05_long"]["findings"]


def test_a_column_that_barely_moves_is_a_narrow_range(project):
    write_run(
        project.runs,
        "pi05_a",
        seconds=20,
        motion=lambda t: sweep(t) * [1, 1, 1, 1, 1, 0] + (t > 19.87)[:, None] * [0, 0, 0, 0, 0, 2],
    )
    (finding,) = project.build().dataset.info["findings"]
    assert finding["code"] == "narrow_range" and finding["value"] > 1000 and "j5" in finding["message"]
    write_run(project.runs, "pi05_b")
    assert project.build().dataset.info["findings"] == []
