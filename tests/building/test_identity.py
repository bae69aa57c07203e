"""A recording is known by its content, not by its name."""

import json
import shutil
import unicodedata

import pytest
from building.stopping import stopped
from building.survival import BUILD, all_whole, contents, start
from support import T0, codes, edit, set_result, snapshot, write_run

import corrnb
from corrnb.cli.main import main
from corrnb.dataset.review import read_decisions
from corrnb.export import export_dataset


def review(*words):
    return main(["review", "--dataset", "mine", *map(str, words)])


def names(folder):
    return sorted(path.name for path in folder.iterdir()) if folder.exists() else []


def rename(run, name):
    (run / f"{run.name}.json").rename(run / f"{name}.json")
    return run.rename(run.with_name(name))


def another(root, stem, number=1, **options):
    """A recording that is like no other, made `number` hours later."""
    run = write_run(root, stem, seconds=8 + number, progress=lambda t: t + number, **options)
    for name in ("states.csv", "top_frame_log.csv"):
        edit(run / "recording" / name, "18000000", f"180{number}0000")
    return run


def decided(project):
    return [(decision.run, decision.action) for decision in read_decisions(project.dataset)]


def test_runs_of_one_name_from_several_days_are_all_kept(built):
    first = snapshot(built.episodes / "pi05_a")
    days = [another(built.path / f"day{day}", "pi05_a", day).parent for day in (2, 3)]
    assert "is called pi05_a@day2 here" in str(built.build(runs_root=days[0]))
    built.build(runs_root=days[1])
    for root in (*days, built.runs):
        result = built.build(runs_root=root)
        assert set(result.done.values()) == {"unchanged"} and not result.notices
    assert names(built.episodes) == ["pi05_a", "pi05_a@day2", "pi05_a@day3", "pi05_b"] == list(result.index)
    assert snapshot(built.episodes / "pi05_a") == first and not built.withdrawn.exists()
    assert result.dataset.recording("pi05_a@day3").t0 > T0
    assert built.build(runs_root=days[0], run="pi05_a@day2", force=True).done == {"pi05_a@day2": "built"}


@pytest.mark.parametrize("rejected, other", [("pi05_a", "pi05_a@day2"), ("pi05_a@day2", "pi05_a")])
def test_a_decision_on_one_never_touches_its_namesake(built, rejected, other):
    day2 = another(built.path / "day2", "pi05_a").parent
    built.build(runs_root=day2)
    assert review("--reject", rejected) == 0
    for root in (day2, built.runs):
        index = built.build(runs_root=root).index
        assert index[rejected]["reason"] == "rejected" and index[other]["used"]


def test_a_failed_namesake_without_a_video_withdraws_nothing(built):
    run = another(built.path / "day2", "pi05_a", result={"outcome": "failure"})
    (run / "recording/top.mp4").unlink()
    index = built.build(runs_root=run.parent).index
    assert index["pi05_a"]["used"] and index["pi05_a@day2"]["reason"] == "outcome=failure"


def test_a_copy_on_another_drive_is_the_same_run_even_once_it_is_repaired(built):
    assert review("--cut", "pi05_b", 2, 3) == 0
    copy = shutil.copytree(built.runs, built.path / "backup")
    edit(copy / "pi05_b/recording/states.csv", "\n", "\r\n")
    result = built.build(runs_root=copy)
    assert list(result.index) == ["pi05_a", "pi05_b"] and result.dataset.episode("pi05_b").meta["cuts"]


@pytest.mark.parametrize("name", ["top_frame_log.csv", "states.csv"])
def test_a_log_that_was_cut_off_is_reported_and_the_whole_episode_is_withdrawn(built, name):
    whole = snapshot(built.episodes / "pi05_b")
    lines = (path := built.b / "recording" / name).read_text().splitlines(keepends=True)
    path.write_text("".join(lines[: len(lines) * 140 // 192]))
    (found,) = (f for f in built.row("pi05_b")["findings"] if f["code"] == "stream_short")
    assert found["message"].startswith(f"{name} ends 3.") and found["value"] == pytest.approx(3, abs=0.2)
    assert snapshot(built.withdrawn / "pi05_b") == whole


def test_a_log_that_lost_its_head_is_reported_but_not_a_camera_that_stops_on_the_way_home(project):
    late = write_run(project.runs, "pi05_a") / "recording/top_frame_log.csv"
    home = write_run(project.runs, "pi05_b", stages=[(0, "model"), (6, "home")]) / "recording/top_frame_log.csv"
    header, *rows = late.read_text().splitlines(keepends=True)
    late.write_text("".join([header, *rows[45:]]))
    home.write_text("".join([header, *rows[:95]]))
    index = project.build().index
    assert "stream_short" in codes(index["pi05_a"]) and "stream_short" not in codes(index["pi05_b"])


def test_a_file_saved_again_withdraws_nothing(built):
    edit(built.b / "recording/states.csv", ",", ";")
    assert built.build().done["pi05_b"] == "built" and not built.withdrawn.exists()


def test_decisions_and_episodes_follow_a_renamed_run(built):
    assert review("--reject", "pi05_a") == review("--cut", "pi05_b", 2, 3) == 0
    steps = built.row("pi05_b")["steps"]
    rename(built.a, "pi05_x")
    rename(built.b, "pi05_y")
    result = built.build()
    assert "pi05_b is now called pi05_y" in str(result) and result.decoded == 0
    assert {stem: (row["reason"], row.get("steps")) for stem, row in result.index.items()} == {
        "pi05_x": ("rejected", None),
        "pi05_y": ("ok", steps),
    }
    assert names(built.episodes) == ["pi05_y"] and names(built.withdrawn) == ["pi05_a"]
    assert result.dataset.episode("pi05_y").meta["run_stem"] == "pi05_y"
    assert decided(built) == [("pi05_x", "reject"), ("pi05_y", "cut")]


def test_a_folder_renamed_without_its_result_file_keeps_its_episode(built):
    built.a.rename(built.runs / "pi05_x")
    row = built.row("pi05_x")
    assert names(built.episodes) == ["pi05_b", "pi05_x"] and "missing:pi05_x.json" in row["findings"][-1]["message"]


def swap_names(project):
    rename(rename(project.a, "pi05_t"), "pi05_t2")
    rename(project.b, "pi05_a")
    rename(project.runs / "pi05_t2", "pi05_b")


def test_two_runs_that_swap_names_keep_their_own_decisions_through_any_kill(built):
    assert review("--cut", "pi05_b", 2, 3) == 0 and main(BUILD) == 0
    saved = shutil.copytree(built.dataset, built.path / "saved")
    swap_names(built)
    assert main(BUILD) == 0 and decided(built) == [("pi05_a", "cut")]
    expected = contents(built.dataset)
    for renames in range(99):
        shutil.rmtree(built.dataset)
        shutil.copytree(saved, built.dataset)
        if stopped(BUILD, renames)[0] == 0:
            break
        assert all_whole(built.dataset) and main(BUILD) == 0
        assert contents(built.dataset) == expected
    assert renames > 8


def test_two_copies_stay_a_duplicate_and_rejecting_one_spares_the_other(built):
    rename(shutil.copytree(built.b, built.path / "pi05_b"), "pi05_c").rename(built.runs / "pi05_c")
    assert "duplicate" in codes(built.row("pi05_c"))
    assert review("--reject", "pi05_b") == 0 and built.row("pi05_c")["used"]
    shutil.rmtree(built.b)
    assert built.row("pi05_c")["used"] and decided(built) == [("pi05_b", "reject")]


@pytest.mark.parametrize("log", [True, False])
def test_a_new_recording_under_an_old_name_is_a_new_run(built, capsys, log):
    assert review("--cut", "pi05_a", 7, 8) == 0
    built.build()
    old, away = snapshot(built.episodes / "pi05_a"), built.a.rename(built.path / "pi05_a")
    another(built.runs, "pi05_a")
    if not log:
        (built.a / "log.jsonl").unlink()
    assert review("--reject", "pi05_a") == 2 and "another recording" in capsys.readouterr().err
    result = built.build()
    meta = result.dataset.episode("pi05_a").meta
    assert meta["rewinds"] == 0 and "cuts" not in meta and "source_lost" not in codes(result.index["pi05_a"])
    assert "(cut 7.0 to 8.0 s) does not apply" in str(result) and snapshot(built.withdrawn / "pi05_a") == old
    assert "Its recording was replaced" in str(built.build())

    rename(away, "pi05_back").rename(built.runs / "pi05_back")
    assert built.build().dataset.episode("pi05_back").meta["cuts"] and decided(built) == [("pi05_back", "cut")]


def test_a_cut_outside_its_recording_is_named(built, capsys):
    cut = {"run": "pi05_b", "action": "cut", "start": T0 - 600, "end": T0 - 597}
    (built.dataset / "review.json").write_text(json.dumps({"decisions": [cut]}))
    assert "lies outside its recording" in str(built.build())
    assert review() == 0 and "outside this recording" in capsys.readouterr().out


@pytest.mark.parametrize("on_disk, typed", [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_name_is_one_name_in_either_spelling(project, on_disk, typed):
    folder, name = (unicodedata.normalize(form, "pi05_デモ") for form in (on_disk, typed))
    run = write_run(project.runs, folder)
    (run / f"{folder}.json").rename(run / f"{name}.json")
    assert list(project.build(run=name).done.items()) == [("pi05_デモ", "built")]
    (project.episodes / "pi05_デモ").rename(project.episodes / unicodedata.normalize("NFD", name))  # As HFS+ lists it.
    assert project.build().done == {"pi05_デモ": "unchanged"}
    assert review("--cut", name, 2, 3) == 0 and project.build().dataset.episode(name).meta["cuts"]
    (project.dataset / "review.json").write_text(json.dumps({"decisions": [{"run": name, "action": "reject"}]}))
    assert project.row("pi05_デモ")["reason"] == "rejected" and names(project.episodes) == []


@pytest.mark.parametrize(
    "setting", [{"creep_threshold": 3}, {"task": "fold it"}, {"jpeg_quality": 50}, {"frame_time_shift": 0.1}]
)
def test_episodes_that_keep_other_settings_are_named(built, setting):
    result = built.build(run="pi05_a", **setting)
    (found,) = (f for f in result.index["pi05_b"]["findings"] if f["code"] == "settings_mismatch")
    assert f"{next(iter(setting))} = " in found["message"] and "settings_mismatch" not in codes(result.index["pi05_a"])
    assert "do not hold for 1 episode" in (built.dataset / "README.md").read_text()
    assert not any("settings_mismatch" in codes(row) for row in built.build(**setting).index.values())


def test_a_setting_that_did_not_shape_an_episode_is_no_mismatch(built):
    set_result(built.b, task="its own")
    built.build()
    row = built.row("pi05_b", run="pi05_a", task="fold it", joint_gap_warn=0.4)
    assert "settings_mismatch" not in codes(row)


@pytest.mark.parametrize("name", ["frames/000003.jpg", "episode.npz", "steps.npz", "meta.json", "build.json"])
def test_a_file_of_zeros_is_made_again(built, name):
    before, path = snapshot(built.episodes), built.episodes / "pi05_a" / name
    path.write_bytes(bytes(path.stat().st_size))
    result = built.build()
    assert result.done == {"pi05_a": "built", "pi05_b": "unchanged"} and snapshot(built.episodes) == before
    assert result.decoded == 1 or not name.endswith(".jpg")


def test_damage_that_leaves_sizes_and_times_is_found_by_an_export_and_then_mended(project):
    write_run(project.runs)
    episode = project.build().dataset.episode("pi05_a")
    before, picture, record = snapshot(project.episodes), episode.frame(7), episode.path / "build.json"
    picture.write_bytes(bytes(picture.stat().st_size))
    record.touch()  # Now no file is newer than it, as when the drive itself lost the bytes.
    assert project.build().done == {"pi05_a": "unchanged"}
    with pytest.raises(corrnb.Refusal, match="000007.jpg"):
        export_dataset("mine")
    assert project.build().decoded == 1 and snapshot(project.episodes) == before

    picture.write_bytes(bytes(picture.stat().st_size))
    record.touch()
    (project.dataset / ".building").mkdir()
    assert project.build().decoded == 1 and snapshot(project.episodes) == before


def test_decisions_made_at_once_are_all_kept(built):
    cuts = [start(built, "review", "--dataset", "mine", "--cut", "pi05_b", at, at + 0.5) for at in range(1, 7)]
    assert [process.communicate()[1] for process in cuts] == [""] * 6
    assert sorted(round(decision.start - T0) for decision in read_decisions(built.dataset)) == [1, 2, 3, 4, 5, 6]


def test_a_dataset_is_locked_on_a_drive_that_cannot_lock_a_folder(built, monkeypatch):
    import fcntl
    import os
    import stat

    def flock(file, operation, real=fcntl.flock):
        if stat.S_ISDIR(os.fstat(file if isinstance(file, int) else file.fileno()).st_mode):
            raise OSError(45, "Operation not supported")
        real(file, operation)

    monkeypatch.setattr(fcntl, "flock", flock)
    assert built.build().totals["episodes"] == 2


def test_nothing_is_written_among_demonstrations(project):
    write_run(project.runs)
    (project.episodes / "demo_1").mkdir(parents=True)
    (project.episodes / "demo_1/meta.json").write_text('{"source": "teleop"}')
    before = snapshot(project.path)
    with pytest.raises(corrnb.Refusal, match="demonstrations"):
        project.build()
    assert snapshot(project.path) == before
