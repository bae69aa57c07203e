import json
import resource
import shutil
import subprocess
import time

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from support import BIN, REWIND, ROOT, T0, barcode, barcoded, codes, command, snapshot, write_run

import corrnb
from corrnb import Refusal
from corrnb.dataset.review import decide
from corrnb.export import export_dataset, folder, sampling_weights
from corrnb.files import locked
from corrnb.lerobot import layout

FORMATS = ["lerobot-v2.1", "lerobot-v3"]


def export(out="out", **options):
    return export_dataset("mine", out, progress=False, **options)


def table(path):
    rows = [row for file in sorted(path.glob("data/*/*.parquet")) for row in pq.read_table(file).to_pylist()]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def pictures(path):
    found = []
    for file in sorted(path.rglob("*.mp4")):
        with av.open(file) as video:
            found += [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    return found


def stored(path, name="meta/corrnb.json"):
    return json.loads((path / name).read_text())


def older_copy(episode, target, shift=0, drop=("step_modes", "source"), **changes):
    """An episode as another script writes it."""
    shutil.copytree(episode / "frames", target / "frames")
    arrays = dict(np.load(episode / "episode.npz"))
    for name in ("state", "actions"):
        arrays[name][:, :6] += shift
    np.savez(target / "episode.npz", **arrays)
    meta = {key: value for key, value in stored(episode, "meta.json").items() if key not in ("corrnb_format", *drop)}
    (target / "meta.json").write_text(json.dumps(meta | changes))


@pytest.mark.parametrize("format", FORMATS)
def test_every_step_is_exported_in_stem_order(built, format):
    result, episodes = export(format=format), corrnb.open_dataset("mine").episodes()
    columns = table(result.path)
    for ours, theirs in (("state", "observation.state"), ("actions", "action")):
        assert np.array_equal(columns[theirs], np.concatenate([episode.arrays()[ours] for episode in episodes]))
    assert columns["intervention"].tolist() == [mode == "correct" for e in episodes for mode in e.meta["step_modes"]]
    assert columns["index"].tolist() == list(range(result.steps))
    frames = np.concatenate([episode.extras()["source_frame"] for episode in episodes])
    shown = pictures(result.path)
    assert list(map(barcode, shown)) == frames.tolist()
    assert np.abs(shown[0][-6, 6] - np.array([200, 30, 30])).max() < 8
    origins = [(row["run"], row["start"], row["stop"]) for row in stored(result.path)["episodes"]]
    assert origins == [(episode.stem, 0, episode.meta["steps"]) for episode in episodes]
    feature = stored(result.path, "meta/info.json")["features"]["intervention"]
    assert (feature["dtype"], feature["shape"]) == ("bool", [1])
    mean = stored(result.path, "meta/stats.json")["observation.images.top"]["mean"]
    assert np.allclose(np.ravel(mean), np.mean(shown, axis=(0, 1, 2)) / 255, atol=0.02)


@pytest.mark.parametrize("delta", [False, True])
def test_statistics_pool_the_demonstrations(built, delta):
    older_copy(built.episodes / "pi05_b", built.path / "demos/one", shift=25)
    result = export(demos="demos", horizon=7, delta_actions=delta)
    columns, norm = table(result.path), stored(result.path, "norm_stats.json")["norm_stats"]
    state, episode, chunks = columns["observation.state"], columns["episode_index"], []
    assert not columns["intervention"][episode == 2].any() and result.seams.unknown == 1
    for step in range(result.steps):
        last = np.flatnonzero(episode == episode[step])[-1]
        chunks += [columns["action"][min(step + k, last)] - delta * np.append(state[step, :6], 0) for k in range(7)]
    lerobot = stored(result.path, "meta/stats.json")["observation.state"]
    for got, rows in ((norm["state"], state), (lerobot, state), (norm["actions"], chunks)):
        expected = [np.mean(rows, axis=0), np.std(rows, axis=0), *np.quantile(rows, [0.01, 0.99], axis=0)]
        assert np.allclose([got[name] for name in ("mean", "std", "q01", "q99")], expected, atol=1e-5)
    assert stored(result.path)["episodes"][2]["seams"] is None and "unknown" in str(result)


@pytest.mark.parametrize(
    ("changes", "said"),
    [({"fps": 30}, "fps = 30"), ({"task": "wave"}, "--mixed-tasks"), ({"image_size": [4, 4]}, "do not open")],
)
def test_demonstrations_that_do_not_fit_are_refused(built, changes, said):
    older_copy(built.episodes / "pi05_b", built.path / "demos/one", **changes)
    with pytest.raises(Refusal, match=said):
        export(demos=["demos"])
    assert not (built.path / "out").exists()


def test_tasks_stay_text_and_simulated_stays_marked(built):
    task = '<b>größer</b> | "x"\n\u2028y'
    older_copy(built.episodes / "pi05_a", built.path / "demos/one", drop=(), task=task, simulated=True)
    result = export(demos="demos", mixed_tasks=True)
    assert json.loads((result.path / "meta/tasks.jsonl").read_text().splitlines()[1])["task"] == task
    card = (result.path / "README.md").read_text()
    assert "<b>" not in card and "Some of this data is simulated" in card
    assert [row["simulated"] for row in stored(result.path)["episodes"]] == [False, False, True]
    assert result.interventions == 40  # A recorded correction keeps its flag, wherever it comes from.


def test_splitting_ends_the_action_at_the_seam(built):
    episode = corrnb.open_dataset("mine").episode("pi05_a")
    (seam,) = np.flatnonzero(episode.extras()["seam"])
    assert export(horizon=5).seams.crossing == 5 and export().seams.crossing == seam
    result = export(split_at_seams="all")
    columns = table(result.path)
    assert (result.episodes, result.seams.crossing, result.seams.steps_lost) == (3, 0, 0)
    assert columns["frame_index"][seam] == 0
    assert np.array_equal(columns["action"][seam - 1], columns["observation.state"][seam - 1])
    assert np.array_equal(columns["action"][: seam - 1], episode.arrays()["actions"][: seam - 1])


def test_every_flagged_seam_is_split_and_short_pieces_are_counted(project):
    # Rewinds that miss in the joints, land well, leave the gripper closed, and miss again after half a second.
    windows = [(2.05, 3.05), (5.05, 6.05), (8.05, 9.05), (9.55, 10.55)]
    times = [0, 5.05, 6.05, 8.05, 9.05, 20]
    log = [{"type": "rewind", "segment_start_ts": T0 + start, "end_ts": T0 + end} for start, end in windows]
    progress = lambda t: np.interp(t, times, [0, 5.05, 5.05, 7.05, 7.05, 18])  # noqa: E731
    write_run(project.runs, seconds=13, log=log, progress=progress, picture=lambda *_: barcoded(0), gripper=[(8.5, 1)])
    steps = project.row(checks="warn")["steps"]
    result = export(split_at_seams="flagged")
    assert (result.seams.seams, result.seams.split, result.seams.steps_lost) == (4, 3, 5)
    assert [row["seams"] for row in stored(result.path)["episodes"]] == [[], [20], []]
    assert result.steps == steps - 5 and result.seams.crossing == 20


def test_a_seam_in_mid_motion_that_the_build_passes_is_not_flagged(project):
    log = [{"type": "rewind", "segment_start_ts": T0 + 2.095, "end_ts": T0 + 3.005}]
    progress = lambda t: np.interp(t, [0, 2.095, 2.6, 3.005, 20], [0, 2.095, 2.6, 2.095, 19])  # noqa: E731
    write_run(project.runs, log=log, progress=lambda t: 2 * progress(t), picture=lambda *_: barcoded(0))
    assert "seam_jump" not in codes(project.row())
    seams = export(split_at_seams="flagged").seams
    assert (seams.seams, seams.split) == (1, 0)


@pytest.mark.parametrize(("camera", "severity", "split"), [("top", "warn", 1), ("wrist", "note", 0)])
def test_a_changed_scene_flags_a_seam_where_the_build_warns_of_it(project, camera, severity, split):
    def picture(number, size, pose):
        pixels = np.full((72, 96, 3), 120, np.uint8)
        pixels[30:50, 10 + 40 * (number > 60) :][:, :20] = 250
        return pixels

    for path in list(write_run(project.runs, picture=picture, **REWIND).glob("recording/top*")):
        path.rename(path.with_name(path.name.replace("top", camera)))
    assert codes(project.row(cameras=camera))["seam_scene"] == severity
    assert export(split_at_seams="flagged").seams.split == split


def test_sizes(project):
    write_run(project.runs, "pi05_a", seconds=4, gripper=())
    project.build(image_side=100)
    result = export()
    assert "100x75 is padded with black to 100x76" in str(result) and pictures(result.path)[0].shape == (76, 100, 3)
    assert "narrow_range" in str(result) and "gripper" in result.findings[0]["message"]
    assert np.load(result.path / "sampling_weights.npy").tolist() == [1] * result.steps
    write_run(project.runs, "pi05_b", seconds=4, size=(96, 48))
    project.build(image_side=100)
    with pytest.raises(Refusal, match=r"100x75 \(mine/pi05_a\), 100x50 .* --size 100x76"):
        export()
    last = pictures(export(size="64x64").path)[-1]
    assert last.shape == (64, 64, 3) and last[:14].max() < 20 and last[50:].max() < 20 and last[20:44].mean() > 80


def test_v3_videos_end_before_timestamps_drift(built, monkeypatch):
    key = "videos/observation.images.top"
    for seconds, expected in ((1000, [(0, 0), (0, 7)]), (12, [(0, 0), (1, 0)])):
        monkeypatch.setattr(layout, "SHARED_VIDEO_SECONDS", seconds)
        rows = pq.read_table(export(format="lerobot-v3").path / "meta/episodes/chunk-000").to_pylist()
        assert [(row[f"{key}/file_index"], row[f"{key}/from_timestamp"]) for row in rows] == expected


def test_weights(built):
    path = export(intervention_share=0.3, before_takeover=0.25).path
    flags, weights = table(path)["intervention"], np.load(path / "sampling_weights.npy")
    takeover = flags.argmax()
    assert weights[flags].sum() / weights.sum() == pytest.approx(0.3)
    assert np.flatnonzero(weights < weights[0]).tolist() == list(range(takeover - 10, takeover))
    assert np.array_equal(weights, sampling_weights(path, 0.3, 0.25))
    torch = pytest.importorskip("torch")
    sampler = torch.utils.data.WeightedRandomSampler(sampling_weights(path), 20_000, generator=torch.manual_seed(0))
    assert flags[list(sampler)].mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"format": "v4"},
        {"size": "640"},
        {"horizon": 0},
        {"split_at_seams": "some"},
        {"intervention_share": 1.5},
        {"before_takeover": -1},
        {"demos": "mine"},
        {"demos": "absent"},
        {"out": "outputs/datasets/mine/export"},
        {"out": "outputs"},
        {"out": "outputs/runs"},
        {"out": "settings.ini"},
    ],
)
def test_mistakes_change_nothing(built, options):
    before = snapshot(built.path)
    with pytest.raises(Refusal):
        export(**options)
    assert snapshot(built.path) == before


def test_a_dataset_that_is_not_ready(built):
    with locked(built.dataset), pytest.raises(Refusal, match="being built"):
        export()
    (built.dataset / ".building").mkdir()
    assert "interrupted" in str(export())
    for action, times in (("cut", (1, 2)), ("reject", ())):
        decide(corrnb.dataset.reader.Dataset(built.dataset), "pi05_b", action, "", *times)
        with pytest.raises(Refusal, match="pi05_b has been rejected or cut"):
            export()
        built.build()
        export()
    shutil.rmtree(built.episodes / "pi05_a")
    with pytest.raises(Refusal, match="lost the episode pi05_a"):
        export()


@pytest.mark.parametrize("exchange", [True, False])
def test_only_its_own_folder_is_replaced(built, monkeypatch, exchange):
    if not exchange:
        monkeypatch.setattr(folder, "swap", lambda *_: False)
    fresh = snapshot(export("fresh", format="lerobot-v3").path)
    (export().path / ".DS_Store").touch()
    path = export(format="lerobot-v3").path
    assert snapshot(path) == fresh and not list(built.path.glob(".*"))
    (path / "meta/notes.txt").touch()
    with pytest.raises(Refusal, match="meta/notes.txt"):
        export()


def test_a_failed_export_leaves_the_earlier_one(built):
    path = export(horizon=3).path
    before = snapshot(built.path)
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))  # noqa: E731
    words = "export", "--dataset", "mine", "--out", path, "--size", "128x96"
    done = command("corrnb", *words, cwd=built.path, preexec_fn=limit)
    assert done.returncode == 2 and "could not be written" in done.stderr and "Traceback" not in done.stderr
    assert snapshot(built.path) == before
    # As after a kill between the two renames, on a system that cannot exchange folders.
    (work := built.path / ".out.corrnb-partial").mkdir()
    earlier = snapshot(path)
    path.rename(work / "old")
    (built.episodes / "pi05_b/frames/000007.jpg").write_bytes(b"torn")
    with pytest.raises(Refusal, match="000007.jpg"):
        export()
    assert snapshot(path) == earlier and not work.exists()


def test_a_killed_export_is_finished_by_the_next(built):
    expected, earlier = snapshot(export("fresh").path), snapshot(export(horizon=3).path)
    words = [BIN / "corrnb", "export", "--dataset", "mine", "--out", "out", "--size", "2048x2048"]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(built.path.glob(".out*/new/videos")):
            time.sleep(0.01)
        with pytest.raises(Refusal, match="already writing"):
            export()
        process.kill()
    assert snapshot(built.path / "out") == earlier
    assert snapshot(export().path) == expected and not list(built.path.glob(".*"))


def test_the_notebook_exports(built):

    words = ["papermill", ROOT / "nbs/build.ipynb", "-p", "dataset", "mine", "-p", "no_report", "True"]
    words += ["-p", "export", "lerobot-v3", "-p", "split_at_seams", "all", "-y", "export_options: {horizon: 9}"]
    done = command(*words, cwd=built.path)
    assert done.returncode == 0 and "Exported to" in done.stdout + done.stderr
    side = stored(built.path / "outputs/exports/mine-lerobot-v3")
    assert len(side["episodes"]) == 3 and side["options"]["horizon"] == 9
