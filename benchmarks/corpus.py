"""The checks on eleven public datasets from real robots. It prints the first table of docs/checks.md.

FOLDER holds them under the names below; docs/checks.md says where each comes from. Any other dataset in it is taken to
be sound. The faults are model-labelled, from plots and contact sheets.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import corrnb

ALL = None
# Each fault's code and episodes. A fault of many episodes counts as named when the code is found in any of them.
FAULTS = {
    "cube": {"nothing_happens": {3}, "joint_limit": ALL},
    "piper": {"command_offset": ALL, "retried_grasp": ALL},
    "cloth": {"picture_quality": {0}, "actions_copied": ALL, "info_wrong": ALL, "rate_mismatch": ALL},
    "droid": {"camera_absent": ALL, "joint_jump": ALL},
    "so101_test": {"nothing_happens": {2}, "joint_dead": ALL},
    "so_robothon": {"joint_limit": {5, 6, 11, 12}},
    "lingzu": {"joint_limit": ALL, "command_lag": ALL, "gripper_chatter": ALL},
    "cr5_banana": {"timestamps_uneven": ALL, "stale_first_row": ALL},
    "g1": {"camera_moved": ALL},
    "agibot": {"actions_copied": ALL, "joint_dropout": {7, 10, 19, 23}},
}
UNSOUND = {"cube": {3}, "cloth": {0}, "droid": {0}, "so101_test": {2}}  # Nothing that is said of these is counted.


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def ours(dataset, folder):
    result = corrnb.check(dataset, data_root=folder, report=False, progress=False)
    faults = FAULTS.get(dataset.name, {})
    index = {int(stem[-6:]): one for stem, one in result.index.items()}
    found = [(number, finding) for number, one in index.items() for finding in one["findings"]]

    def is_true(number, code):
        return code in faults and (faults[code] is ALL or number in faults[code])

    named = {finding["code"] for number, finding in found if is_true(number, finding["code"])}
    named |= {finding["code"] for finding in result.dataset.info["findings"] if faults.get(finding["code"], 0) is ALL}
    sound = {number for number, one in index.items() if "No such file" not in one["reason"]}
    sound -= UNSOUND.get(dataset.name, set())
    other = [(number, one) for number, one in found if number in sound and not is_true(number, one["code"])]
    false = [(number, one["code"]) for number, one in other if one["severity"] != "note"]
    which = ", ".join(f"`{code}` {count}" for code, count in Counter(code for _, code in false).items())
    return (
        len(index),
        len(sound),
        sum(not index[number]["used"] for number in sound),
        f"{len(dict(false))}{f' ({which})' if which else ''}",
        len({number for number, one in other if one["severity"] == "note"}),
        f"{len(named)} of {len(faults)}",
    )


def theirs(dataset, doctor):
    """How many episodes lerobot-doctor flags, and how many warnings and failures it prints."""
    checks = json.loads(subprocess.run([doctor, "check", dataset, "--json"], capture_output=True).stdout)["checks"]
    said = [one["message"] for check in checks for one in check["messages"] if one["severity"] != "PASS"]
    flagged = re.search(r"(\d+)/\d+ episode\(s\) flagged", " ".join(said))
    return flagged[1] if flagged else 0, len(said)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--doctor", help="the lerobot-doctor program, installed elsewhere")
    given = parser.parse_args()
    header = ["Dataset", "Episodes", "Usable", "Of those, left out", "With a false warning", "With another note"]
    header += ["Faults named", "lerobot-doctor: episodes flagged", "Its warnings"]
    row(*header)
    row(*["---"] * len(header))
    with tempfile.TemporaryDirectory() as tmp:
        for dataset in sorted(path.parent.parent for path in given.folder.glob("*/meta/info.json")):
            row(dataset.name, *ours(dataset, tmp), *(theirs(dataset, given.doctor) if given.doctor else ("", "")))
