"""The examples of docs/extending.md run, and do what the page says."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial

from collect.stand_ins import Person
from support import ROOT, codes, sweep, write_run

import corrnb.collect
from corrnb.collect.pilot import SUCCESS

POLICY, ARM, DECLARATION, FUNCTION = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)


def test_the_policy_drives_the_arm_and_the_run_builds_with_no_setting(project, monkeypatch):
    def watch(person):
        yield from person.starts()
        yield from [""] * 40
        yield SUCCESS

    unattended = partial(corrnb.collect.collect, operator=Person(watch), real_time=False, check=False)
    monkeypatch.setattr(corrnb.collect, "collect", unattended, raising=False)
    exec(POLICY + ARM, {})
    (episode,) = project.build(runs_root="outputs/runs/pan_tilt").dataset.episodes()
    assert episode.meta["state_names"] == ["pan", "tilt", "gripper"] and episode.arrays()["state"][-1, 0] == 20


def test_a_check_needs_only_its_declaration_and_its_function(project):
    package = shutil.copytree(ROOT / "corrnb", project.path / "corrnb")
    (project.path / "nbs").symlink_to(ROOT / "nbs")
    for module, code in (("catalogue.py", DECLARATION), ("checks/motion.py", FUNCTION)):
        (package / module).write_text(f"{(package / module).read_text()}\n{code}")
    write_run(project.runs, "pi05_near", seconds=4)
    write_run(project.runs, "pi05_far", seconds=4, motion=lambda t: sweep(t) + 135)
    build = "import corrnb; corrnb.build('mine', report=False, image_side=32, workers=1, joint_far_warn=160)"
    subprocess.run([sys.executable, "-c", build], check=True, env=os.environ | {"PYTHONPATH": str(project.path)})
    index = json.loads((project.dataset / "index.json").read_text())
    assert "joint_far" not in codes(index["pi05_near"])
    (found,) = (one for one in index["pi05_far"]["findings"] if one["code"] == "joint_far")
    assert found["message"].startswith("A joint reaches 165°") and found["message"].endswith("raise joint_far_warn.")
