"""What a second build redoes, keeps, withdraws and refuses."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from support import barcode, codes, edit, set_result, snapshot, write_run

import corrnb
from corrnb import Refusal
from corrnb.dataset.review import decide
from corrnb.files import locked
from corrnb.simulation.demo import write_demo


def names(folder):
    return sorted(path.name for path in folder.iterdir()) if folder.exists() else []


def make_older(episode):
    """Strip an episode to what the owner's older script wrote."""
    (episode / "steps.npz").unlink()
    (episode / "build.json").unlink()
    meta = json.loads((episode / "meta.json").read_text())
    (episode / "meta.json").write_text(
        json.dumps({k: v for k, v in meta.items() if k not in ("corrnb_format", "failed_reads")})
    )
    return snapshot(episode)


def test_an_episode_has_the_promised_files_frames_and_colours(built):
    episode = corrnb.open_dataset("mine").episode("pi05_a")
    arrays, steps = episode.arrays(), episode.meta["steps"]
    assert {name: (str(a.dtype), a.shape) for name, a in arrays.items()} == {
        "t": ("float64", (steps,)),
        "t_orig": ("float64", (steps,)),
        "state": ("float32", (steps, 7)),
        "actions": ("float32", (steps, 7)),
    }
    assert names(episode.path / "frames") == [f"{step:06d}.jpg" for step in range(steps)]
    shown = np.array([barcode(episode.frame(step)) for step in range(steps)])
    assert np.abs(shown / 15 - arrays["t_orig"]).max() < 0.07 and not ((shown >= 30) & (shown <= 75)).any()
    assert np.allclose(Image.open(episode.frame(0)).getpixel((8, 64)), (200, 30, 30), atol=8)


def test_nothing_is_redone_after_a_copy_with_a_mac_s_litter(built, tmp_path_factory):
    first, copy = built.build(), tmp_path_factory.mktemp("drive") / "data"
    shutil.copytree(built.path / "outputs", copy, copy_function=shutil.copyfile)
    for path in list(copy.rglob("*")):
        (path.parent / f"._{path.name}").write_bytes(b"\0\5\26\7")
        (path.parent / ".DS_Store").touch()
    again = built.build(data_root=copy)
    assert again.done == {"pi05_a": "unchanged", "pi05_b": "unchanged"} and again.index == first.index


@pytest.mark.parametrize("name", ["recording/states.csv", "recording/top.mp4"])
def test_an_edit_counts_even_with_the_same_size_and_time(built, name):
    path = built.a / name
    before, data = path.stat(), path.read_bytes()
    path.write_bytes(
        data.replace(b"Lavf", b"LAVF").replace(b",,,,,,,1", b",,,,,,,0")
        if "mp4" in name
        else data.replace(b",,,,,,,1", b",,,,,,,0")
    )
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert built.build().done == {"pi05_a": "built", "pi05_b": "unchanged"}


@pytest.mark.parametrize("name", ["frames/000003.jpg", "episode.npz", "steps.npz", "build.json", "meta.json"])
@pytest.mark.parametrize("damage", [os.unlink, lambda path: os.truncate(path, 9)])
def test_an_episode_that_lost_a_file_is_made_whole(built, name, damage):
    before = snapshot(built.episodes)
    damage(built.episodes / "pi05_a" / name)
    assert built.build().done == {"pi05_a": "built", "pi05_b": "unchanged"} and snapshot(built.episodes) == before


def test_a_new_threshold_decodes_only_the_pictures_that_are_lacking(built):
    assert built.build(creep_threshold=3).decoded == 0
    fewer, more = built.build(creep_threshold=3).totals["steps"], built.build()
    assert 0 < more.decoded == more.totals["steps"] - fewer
    reused = snapshot(built.episodes)
    assert built.build(force=True).decoded == more.totals["steps"] and snapshot(built.episodes) == reused


def test_a_bad_video_is_not_opened_again_and_stops_no_other_run(built, monkeypatch, real_workers):
    (write_run(built.runs, "pi05_0") / "recording/top.mp4").write_text("not a video")
    first = built.build()
    assert first.index["pi05_0"]["reason"].startswith("unreadable:top.mp4") and first.totals["episodes"] == 2
    monkeypatch.setattr("sys.executable", "no worker can start")
    assert built.build().index == first.index


def test_rows_of_runs_that_were_not_looked_at_stay(built):
    before = built.build().index
    set_result(built.b, outcome="failure")
    assert built.build(run="pi05_a", force=True).index == before
    write_run(built.path / "second", "pi05_c", seconds=9)
    index = built.build(runs_root=built.path / "second").index
    assert index.pop("pi05_c")["used"] and index == before


def test_withdrawn_episodes_are_never_overwritten(built):
    original = snapshot(built.episodes / "pi05_a")
    for outcome in ("failure", "success", "dropped"):
        set_result(built.a, outcome=outcome)
        assert built.row()["used"] == (outcome == "success") == (built.episodes / "pi05_a").exists()
    assert not built.row("pi05_b", min_joint_readings=999)["used"]
    assert (
        names(built.withdrawn) == ["pi05_a", "pi05_a.2", "pi05_b"] and snapshot(built.withdrawn / "pi05_a") == original
    )


LOSSES = {
    "the video": lambda run: (run / "recording/top.mp4").unlink(),
    "the log": lambda run: (run / "log.jsonl").unlink(),
    "the result": lambda run: (run / "pi05_a.json").unlink(),
    "the status": lambda run: (run / "recording/top_meta.json").unlink(),
    "the folder": shutil.rmtree,
    "a table's content": lambda run: (run / "recording/states.csv").write_text("oops"),
    "the video's end": lambda run: shutil.copy(
        write_run(run.parent.parent, seconds=4) / "recording/top.mp4", run / "recording"
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_an_episode_outlives_its_source(built, loss):
    before = snapshot(built.episodes)
    LOSSES[loss](built.a)
    for options in ({}, {}, {"force": True}):
        row = built.row(**options)
        assert row["used"] and row["reason"] == "ok" and codes(row)["source_lost"] == "warn"
    assert snapshot(built.episodes) == before


def test_a_lost_log_is_remembered_after_its_episode_is_withdrawn(built):
    (built.a / "log.jsonl").rename(built.path / "log")
    set_result(built.a, outcome="failure")
    assert not built.row()["used"]
    set_result(built.a)
    assert built.row(checks="warn")["reason"] == "missing:log.jsonl"
    (built.path / "log").rename(built.a / "log.jsonl")
    assert built.row()["used"]


def test_a_folder_that_is_no_dataset_keeps_its_readme(built):
    shutil.rmtree(built.episodes)
    (built.dataset / "index.json").unlink()
    with pytest.raises(Refusal, match="no correction dataset"):
        built.build()


def test_an_older_script_s_episode_is_read_as_it_is_until_forced(built):
    original = make_older(built.episodes / "pi05_a")
    (built.dataset / "dataset.json").unlink()
    (built.dataset / "index.json").write_text('{"pi05_a": {"run": "pi05_a", "used": true, "reason": "ok"}}')
    edit(built.a / "log.jsonl", '"rewind"', '"infer"')
    result = built.build(creep_threshold=2)
    assert result.index["pi05_a"]["used"] and codes(result.index["pi05_a"])["rewind_unlogged"] == "warn"
    assert snapshot(built.episodes / "pi05_a") == original and result.dataset.episode("pi05_a").extras() is None
    edit(built.a / "log.jsonl", '"infer"', '"rewind"')
    assert built.build(force=True).dataset.episode("pi05_a").extras()["seam"].sum() == 1
    assert snapshot(built.withdrawn / "pi05_a") == original


@pytest.fixture(params=["older", "source lost"])
def kept(built, request):
    make_older(built.episodes / "pi05_a") if request.param == "older" else (built.a / "recording/top.mp4").unlink()
    assert built.row()["used"]
    return built


@pytest.mark.parametrize("reason", ["outcome=failure", "rejected", "cut_not_applied"])
def test_a_kept_episode_does_not_outlive_the_user_s_word(kept, reason):
    if reason == "outcome=failure":
        set_result(kept.a, outcome="failure")
    else:
        decide(corrnb.open_dataset("mine"), "pi05_a", "reject" if reason == "rejected" else "cut", start=7, end=8)
    assert kept.row()["reason"].startswith(reason) and names(kept.withdrawn) == ["pi05_a"]


@pytest.mark.parametrize("setting", [{"fps": 5}, {"image_side": 64}])
def test_a_kept_episode_that_no_longer_fits_the_settings_is_warned_of(kept, setting):
    index = kept.build(**setting).index
    assert "settings_mismatch" in codes(index["pi05_a"]) and "settings_mismatch" not in codes(index["pi05_b"])


@pytest.mark.parametrize("meta", ['{"source": "teleop"}', "{}", None, '{"source": "pi05_policy", "corrnb_format": 4}'])
def test_someone_else_s_folder_is_refused_before_anything_is_written(built, meta):
    (built.episodes / "demo_1").mkdir()
    (built.episodes / "demo_1" / ("meta.json" if meta else "notes.txt")).write_text(meta or "")
    before = snapshot(built.path)
    with pytest.raises(Refusal, match="demo_1"):
        built.build(force=True)
    assert snapshot(built.path) == before


def test_a_folder_without_meta_is_moved_aside_when_a_run_has_its_name(built):
    (built.episodes / "pi05_a/meta.json").rename(built.episodes / "pi05_a/notes.txt")
    assert built.row()["used"] and (built.withdrawn / "pi05_a/notes.txt").exists()


def test_a_damaged_index_is_set_aside_and_made_again(built):
    before = built.build().index
    (built.dataset / "index.json").write_text("{")
    assert built.build(run="pi05_b").index == before and (built.dataset / "index.json.damaged").exists()


def test_mistakes_are_refused_and_change_nothing(built):
    before = snapshot(built.path)
    for options, message in [
        ({"runs_root": "unplugged"}, "not a folder"),
        ({"data_root": "unplugged/data", "runs_root": built.runs}, "cannot be made"),
        ({"data_root": built.runs / "pi05_a", "runs_root": built.runs}, "only ever read"),
        ({"run_pattern": "run_*"}, "holds no run"),
        ({"run": "pi05_aa"}, "'pi05_a'"),
        ({"check_with": "nowhere"}, "no dataset"),
        ({"wokers": 2}, "'workers'"),
    ]:
        with pytest.raises(Refusal, match=message):
            built.build(**options)
    for name in ("../x", "a/b", "", "."):
        with pytest.raises(Refusal, match="plain folder name"):
            corrnb.build(name)
    with locked(built.dataset), pytest.raises(Refusal, match="already writing"):
        built.build()
    assert snapshot(built.path) == before
    assert built.build(data_root="new", runs_root=built.runs).totals["episodes"] == 2


def test_recordings_are_only_read(built):
    before = snapshot(built.runs)
    built.build(force=True, report=True)
    assert snapshot(built.runs) == before


def test_real_data_always_wins_over_the_demo(project):
    write_demo(project.path / "outputs/runs/demo", runs=2)
    with pytest.raises(Refusal, match="not a folder"):
        project.build(demo=True, runs_root="mistyped")
    result = project.build(demo=True)
    assert "simulated" in str(result) and "simulated" in (project.dataset / "README.md").read_text()
    assert [episode.meta["simulated"] for episode in result.dataset.episodes()] == [True, True]
    write_run(project.runs)
    result = project.build(demo=True)
    assert list(result.index) == names(project.episodes) == ["pi05_a"] and len(names(project.withdrawn)) == 2
    assert "simulated" not in str(result).replace(str(project.path), "")
    shutil.rmtree(project.runs)
    with pytest.raises(Refusal, match="demo = false"):
        project.build(demo=True)
