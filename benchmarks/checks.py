"""What each check finds, and how often it is wrong. It prints the tables of docs/checks.md.

It uses simulated runs, and the real ones that it is given. The thresholds were tuned with `--seed 0` on the kit's
pi05_so101_cube_0 and pi05_droid_block_in_bowl, so the figures come from another seed and its other two recordings.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from faults import FAULTS, rewound
from takes import SETTINGS, SIDE, Take

import corrnb
from corrnb.checks.across import VIEW, across_episodes, make_profile
from corrnb.export import export_dataset
from corrnb.simulation.demo import write_run

STORIES = ("clean", "corrected", "corrected_twice", "correction_cancelled")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def simulated(folder, seed, number):
    write_run(run := folder / f"pi05_sim_{number}", STORIES[number % len(STORIES)], seed, number)
    return Take.of(run)


def profile(take, shift=0):
    grey = [cv2.cvtColor(take.originals[at], cv2.COLOR_RGB2GRAY) for at in range(0, len(take.originals), 40)]
    view = np.roll(np.median(grey, axis=0).astype(np.uint8), round(shift / 100 * SIDE), axis=1)
    timeline = take.timeline
    return make_profile(
        timeline.state[timeline.kept], 10, cv2.resize(view, VIEW, interpolation=cv2.INTER_AREA), timeline.robot
    )


def false_alarms(real, sims):
    """Every check on sound runs: the simulated ones as they are, and the real ones as they are and with a rewind."""
    rng = np.random.default_rng(0)
    across = across_episodes({take.name: profile(take) for take in sims}, {}, SETTINGS)
    groups = {
        "Real, untouched": [take.codes() for take in real],
        "Real, with a rewind that restores everything": [
            rewound(take, rng)[0].codes() for take in real for _ in range(50)
        ],
        "Simulated": [take.codes() | {found["code"] for found in across[take.name]} for take in sims],
    }
    row("Sound episodes", "Tried", "With a finding", "Which")
    row(*["---"] * 4)
    for name, results in groups.items():
        if not results:
            continue
        which = Counter(code for codes in results for code in codes)
        row(name, len(results), sum(map(bool, results)), ", ".join(f"`{code}` {n}" for code, n in which.items()))
    print()


def smallest(sizes, unit, found, trials):
    """The least size from which on 95% are found, in words, and the count at each size."""
    missed = [at for at, count in enumerate(found) if count < 0.95 * trials]
    if sizes == (None,):
        return "not always" if missed else "always", f"{found[0]}"
    least = max(missed, default=-1) + 1
    counts = ", ".join(f"{size:g}: {count}" for size, count in zip(sizes, found, strict=True))
    return f"{sizes[least]:g}{unit}" if least < len(sizes) else "not reached", counts


def doctors_words(take, folder, doctor):
    """Our findings on the run as files, and the checks of lerobot-doctor that speak about its export."""
    root = Path(tempfile.mkdtemp(dir=folder))
    take.write(root / "runs/pi05_policy/pi05_a")
    options = {"checks": "warn", "image_side": SIDE, "workers": 1, "spike_threshold": 1000, "pictures": "video"}
    built = corrnb.build("one", data_root=root, report=False, progress=False, **options)
    ours = {found["code"] for found in built.index["pi05_a"]["findings"]}
    if not built.index["pi05_a"]["used"]:
        return ours, Counter()
    export = export_dataset(built.path, root / "export", format="lerobot-v3", progress=False).path
    checks = json.loads(subprocess.run([doctor, "check", export, "--json"], capture_output=True).stdout)["checks"]
    return ours, Counter(
        (check["name"], message["severity"])
        for check in checks
        for message in check["messages"]
        if message["severity"] != "PASS"
    )


def one_run_faults(faults, real, sims, trials, folder, doctor):
    takes = [take for take in real for _ in range(trials)] + sims[:trials]
    exported = [*real, sims[0]] if doctor else []
    sound = [doctors_words(take, folder, doctor)[1] for take in exported]
    row(
        "Fault",
        "Code",
        "Found in 95% from",
        f"Found of {len(takes)}, by size",
        f"As files, of {len(exported)}",
        f"lerobot-doctor, of {len(exported)}",
    )
    row(*["---"] * 6)
    for fault in faults:
        rng = np.random.default_rng(1)
        found = [
            sum(bool(fault.inject(take, size, rng).codes(fault.pictures) & {*fault.codes}) for take in takes)
            for size in fault.sizes
        ]
        results = [doctors_words(fault.inject(take, fault.sizes[-1], rng), folder, doctor) for take in exported]
        ours = sum(bool(codes & {*fault.codes}) for codes, _ in results)
        theirs = sum(bool(said - before) for (_, said), before in zip(results, sound, strict=True))
        codes = ", ".join(f"`{code}`" for code in fault.codes)
        row(
            fault.words,
            codes,
            *smallest(fault.sizes, fault.unit, found, len(takes)),
            *((ours, theirs) if doctor else ("", "")),
        )


def faults_across(sims):
    """One simulated episode in turn is changed, among all the others."""
    profiles = {take.name: profile(take) for take in sims}

    def elsewhere(take, degrees):
        return {**profiles[take.name], "start": np.add(profiles[take.name]["start"], [degrees, 0, 0, 0, 0, 0]).tolist()}

    def copied(take, _):
        return profiles[sims[-1].name]

    for words, code, change, sizes, unit in (
        ("The camera is moved", "camera_moved", profile, (2, 4, 6, 10), "%"),
        ("The arm starts elsewhere", "outlier", elsewhere, (10, 15, 20, 30), "°"),
        ("A run is there twice", "duplicate", copied, (None,), ""),
    ):
        found = []
        for size in sizes:
            results = (across_episodes(profiles | {take.name: change(take, size)}, {}, SETTINGS) for take in sims[:-10])
            found.append(sum(any(f["code"] == code for own in result.values() for f in own) for result in results))
        least, counts = smallest(sizes, unit, found, len(sims) - 10)
        row(words, f"`{code}`", least, f"{counts} (of {len(sims) - 10})", "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="sound runs with six joints, a gripper and a top camera")
    parser.add_argument("--seed", type=int, default=1, help="of the simulated runs")
    parser.add_argument("--simulated", type=int, default=50, help="how many runs to simulate, at least 11")
    parser.add_argument("--trials", type=int, default=20, help="of each size, on each real run and over the simulated")
    parser.add_argument("--only", default="", help="try only the faults whose words or codes hold this")
    parser.add_argument("--doctor", help="the lerobot-doctor program, installed elsewhere")
    given = parser.parse_args()
    if given.simulated < 11:
        parser.error("The checks across episodes need --simulated 11 or more.")
    if not given.runs:
        print("No real runs were given, so these figures are for simulated ones alone.\n")
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as tmp:
        real = [Take.of(run) for run in given.runs]
        sims = [simulated(Path(tmp), given.seed, number) for number in range(given.simulated)]
        false_alarms(real, sims)
        chosen = [fault for fault in FAULTS if given.only in " ".join([fault.words, *fault.codes])]
        one_run_faults(chosen, real, sims, given.trials, Path(tmp), given.doctor)
        faults_across(sims)
