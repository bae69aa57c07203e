"""What the manual says that each command does. Each check is given the command's options and what it printed."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import corrnb
from corrnb.dataset.review import read_decisions
from corrnb.settings.values import DEFAULT_DATASET


def read(path):
    return json.loads(Path(path).read_text())


def dataset_of(given):
    name = given.get("dataset") or Path(given.get("from", DEFAULT_DATASET)).name
    return corrnb.open_dataset(name, given.get("data-root"))


def build(given, said):
    dataset = dataset_of(given)
    used = [run for run, row in dataset.index.items() if row["used"]]
    assert used and sorted(used) == [episode.stem for episode in dataset.episodes() if episode.whole()]
    assert re.search(rf"Totals: {len(used)} (simulated )?episodes? from {len(dataset.index)} run", said)
    if "report = true" in Path("settings.ini").read_text():
        page = (dataset.path / "report/build.html").read_text()
        assert all(run in page for run in dataset.index)
    rejected = [one.run for one in read_decisions(dataset.path) if one.action == "reject"]
    assert all(dataset.index[run]["reason"] == "rejected" for run in rejected)
    if "runs-root" in given:
        assert set(dataset.index) >= {path.name for path in Path(given["runs-root"]).glob("pi05_*")}
    if "set" in given:
        assert given["set"].partition("=")[0] in dataset.settings.changed()
    if "from" in given or "source" in given:
        assert len(dataset.index) == read("lerobot/meta/info.json")["total_episodes"]
        assert not [path for path in dataset.path.glob("raw_episodes/**/*") if path.suffix in (".jpg", ".mp4")]
    if "export" in given:
        export(given | {"format": given["export"], "out": f"outputs/exports/{dataset.name}-{given['export']}"}, said)


def clean(given, said):
    build(given, said)
    kept = sum(row["steps"] for row in dataset_of(given).index.values() if row["used"])
    assert read(f"{given['out']}/meta/info.json")["total_frames"] == len(pq.read_table(f"{given['out']}/data")) == kept


def export(given, said):
    out = Path(given["out"])
    info, listed = read(out / "meta/info.json"), read(out / "meta/corrnb.json")["episodes"]
    assert info["codebase_version"] == ("v3.0" if given.get("format") == "lerobot-v3" else "v2.1")
    assert len(pq.read_table(out / "data")) == len(np.load(out / "sampling_weights.npy")) == info["total_frames"]
    ours = {episode.stem for episode in dataset_of(given).episodes()}
    exported = {one["run"] for one in listed if not one["demonstration"]}
    if (lerobot := Path(given["dataset"], "meta/info.json")).exists():
        assert info["total_frames"] == read(lerobot)["total_frames"]
    else:
        assert ours < exported if "experience" in given else ours == exported
    assert (out / "meta/advantages.parquet").exists() == ("experience" in given)
    assert any(one["demonstration"] for one in listed) == ("with" in given)
    assert f"HORIZON = {given.get('horizon', 50)}\n" in (out / "openpi_config.py").read_text()
    actions, state = (read(out / "norm_stats.json")["norm_stats"][key]["mean"][2] for key in ("actions", "state"))
    assert abs(actions - (0 if "delta-actions" in given else state)) < abs(state) / 3


def review(given, said):
    decisions = read_decisions(dataset_of(given).path)
    assert re.findall(r"^\d+\. (\S+): (\w+)", said, re.M) == [(one.run, one.action) for one in decisions]
    for action in {"reject", "accept", "cut"} & set(given):
        last = decisions[-1]
        assert (last.run, last.action, last.note) == (given[action], action, given.get("note", ""))
    if "undo" in given:
        assert len(decisions) == len(given["decisions before"]) - 1
        assert given["decisions before"][int(given["undo"]) - 1] not in decisions


def collected(given):
    return list(Path(given.get("out", "outputs/runs/sim")).glob("pi05_*"))


def collect(given, said):
    runs = collected(given)
    assert len(runs) == given["runs before"] + int(given["runs"]) and f"Recorded {given['runs']} simulated run" in said
    assert all(read(run / f"{run.name}.json")["simulated"] and (run / "recording/top.mp4").exists() for run in runs)


def import_(given, said):
    runs = list(Path("outputs/runs", Path(given["from"]).name).glob("pi05_*"))
    assert len(runs) == read(f"{given['from']}/meta/info.json")["total_episodes"] and "corrnb build" in said


def make(given, said):
    folder = Path("outputs/vqa", given["dataset"])
    train, validation = (read(folder / f"{split}.json") for split in ("train", "validation"))
    assert train and validation and all((folder / sample["image"]).exists() for sample in train + validation)
    assert any(sample["rule"] == "going_to_fail" for sample in train + validation) == ("experience" in given)


def audit(given, said):
    page = max(Path("outputs/audits").glob("*/audit.html"), key=lambda path: path.stat().st_mtime_ns)
    assert str(page) in said and read(page.with_suffix(".json"))
    assert all(split in said and split in page.read_text() for split in ("train", "validation"))
    assert page.with_suffix(".ipynb").exists() or "manifest" not in given


def probe(given, said):
    (page,) = [Path(given["report"])] if "report" in given else Path("outputs/probes").glob("*/report.html")
    for text in (said, page.read_text()):
        assert "tokens" in text and given.get("budget", "") in text
        assert (given["size"].replace("x", " × ") if "size" in given else "validation.jpg") in text


CHECKS = {
    **dict.fromkeys(["build", "check", "nbs/build.ipynb"], build),
    **dict.fromkeys(["audit", "nbs/vqa.ipynb"], audit),
    **dict.fromkeys(["probe", "nbs/probe.ipynb"], probe),
    **{check.__name__.rstrip("_"): check for check in (clean, export, review, collect, import_, make)},
}


def options(words):
    """A command's options or a notebook's parameters, by their bare names."""
    padded = [*words, "", ""]
    flags = {word[2:]: padded[at + 1] for at, word in enumerate(words) if word.startswith("--")}
    return flags | {padded[at + 1]: padded[at + 2] for at, word in enumerate(words) if word == "-p"}


def promise_of(words):
    """Call this before the command. It returns the check of what the command then prints and leaves behind."""
    if words[0] == "python":
        return lambda said: build({"dataset": re.search(r'build\("(\w+)"', words[2])[1]}, said)
    given = options(words)
    if words[1] == "collect":
        given["runs before"] = len(collected(given))
    if "undo" in given:
        given["decisions before"] = read_decisions(dataset_of(given).path)
    check = CHECKS[words[2] if words[1] == "vqa" else words[1]]
    return lambda said: check(given, said)
