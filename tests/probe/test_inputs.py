"""Folders, manifests, datasets, and what is wrong with them or with the model's folder."""

import json
import os

import pytest
from PIL import Image, ImageFile
from support import write_run

from corrnb import build, open_dataset
from corrnb.errors import Refusal
from corrnb.models import pictures
from corrnb.models.processors import IMAGE_FILE, find_config
from corrnb.probe import probe, save_report
from corrnb.probe.families import Fixed
from corrnb.probe.pictures import collect
from corrnb.probe.runner import start


@pytest.fixture
def many(tmp_path):
    """120 pictures of 60 sizes."""
    for number in range(120):
        Image.new("L", (200 + number // 2, 230)).save(tmp_path / f"{number:03}.png")
    return tmp_path


@pytest.mark.parametrize(("name", "most_runs"), [("clip", 8), ("convnext", 60)])
def test_a_folder_is_not_decoded_and_no_size_runs_twice(models, many, calls, monkeypatch, name, most_runs):
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda self: pytest.fail("a picture was decoded"))
    result = probe(models / name, many)
    summary = result.summary()
    assert (summary["pictures"], summary["sizes"]) == (120, 60)
    assert len(calls) == len(set(calls))
    assert summary["sizes_run"] == sum(size[1] == 230 for size in calls) <= most_runs
    assert all(found.keys == ("pixel_values",) for found in result.images)
    assert "Commonest sizes" in repr(result)


def test_wrong_arithmetic_is_not_believed(models, many, monkeypatch):
    monkeypatch.setattr(Fixed, "predict", lambda self, size: self._describe(size, (1, 3, 99, 99)))
    result = probe(models / "clip", many)
    assert {(found.resized, found.measured) for found in result.images} == {((224, 224), True)}
    assert "contradicted" in result.notes[-1]


def test_the_report_names_the_pictures_of_a_large_folder(models, many):
    page = probe(models / "clip", many)._repr_html_()
    assert all(str(path) in page for path in many.iterdir())


def test_distribution(models):
    sizes = ["640x480"] * 3 + ["640x360", "64x64", "1920x1080", "20x5000"]
    summary = probe(models / "qwen3", sizes=sizes, max_pixels=640 * 480).summary()
    assert [summary[name] for name in ("unchanged", "rounded", "enlarged", "shrunk", "refused")] == [3, 1, 1, 1, 1]
    assert summary["tokens"] == {"min": 64, "median": 276, "p95": 300, "max": 300, "total": 1460}


def test_a_folder_as_people_keep_it(tmp_path):
    (tmp_path / "sub").mkdir()
    turned = Image.Exif()
    turned[274] = 6
    Image.new("RGB", (60, 40)).save(tmp_path / "a.JPG", exif=turned)
    Image.new("I;16", (30, 20)).save(tmp_path / "sub" / "b.png")
    for name in ("._a.JPG", "notes.txt", "Thumbs.db", "empty.png"):
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.png").symlink_to(tmp_path / "nothing")
    os.mkfifo(tmp_path / "pipe.png")
    found = [(os.path.relpath(one.name, tmp_path), one.size, bool(one.error)) for one in collect([tmp_path], [])]
    bad = [(name, None, True) for name in ("empty.png", "gone.png", "pipe.png")]
    assert found == [("a.JPG", (40, 60), False), *bad, ("sub/b.png", (30, 20), False)]


def test_a_manifest_gives_each_picture_once(tmp_path):
    Image.new("RGB", (60, 40)).save(tmp_path / "a.png")
    records = [{"image": name, "question": "What?", "answer": "That."} for name in ("a.png", "lost.png", "a.png")]
    (tmp_path / "vqa.json").write_text(json.dumps(records), encoding="utf-8-sig")
    good, lost = collect([tmp_path / "vqa.json"], [])
    assert good.size == (60, 40)
    assert "sample 1" in lost.name and "lost.png" in lost.error


@pytest.mark.parametrize("source", ["mine", "outputs/datasets/mine", "outputs/datasets"])
def test_a_built_dataset_gives_its_frames_and_nothing_else(built, source):
    (built.dataset / "report").mkdir(exist_ok=True)
    Image.new("RGB", (5, 5)).save(built.dataset / "report/plot.png")
    steps = sum(row["steps"] for row in json.loads((built.dataset / "index.json").read_text()).values())
    assert [picture.size for picture in collect([source], [])] == [(96, 72)] * steps
    with pytest.raises(Refusal, match="mien does not exist"):
        collect(["mien"], [])


def test_a_dataset_without_loose_pictures_is_probed_too(models, tmp_path):
    write_run(tmp_path / "runs")
    options = {"pictures": "video", "image_side": 96, "workers": 1, "report": False, "progress": False}
    built = build("d", data_root=tmp_path, runs_root=tmp_path / "runs", **options)
    result = probe(models / "siglip", built.path)
    assert [found.source for found in result.images] == [(96, 72)] * open_dataset(built.path).index["pi05_a"]["steps"]
    assert result.seen(5).size == (224, 224) and "Rebuilt from" in result._repr_html_()


def test_a_torn_file_is_a_row_and_does_not_stop_the_report(models, tmp_path):
    Image.effect_noise((300, 200), 50).save(torn := tmp_path / "torn.jpg")
    torn.write_bytes(torn.read_bytes()[:2000])
    result = probe(models / "clip", [torn, tmp_path], "8x8")
    assert [found.changes[0] for found in result.images] == ["unreadable", "enlarged", "enlarged"]
    assert "torn.jpg cannot be read" in save_report(tmp_path / "r.html", result).read_text()
    with pytest.raises(Refusal, match="torn.jpg"):
        result.seen(0)


@pytest.mark.parametrize(
    ("name", "size"),
    [("qwen3", (10**5, 10**5)), ("tiles", (10**11, 1)), ("clip", (1, 10**5)), ("convnext", (10**5, 1))],
)
def test_too_many_pixels_are_refused_before_allocating(models, monkeypatch, name, size):
    runner = start(find_config(models / name))
    monkeypatch.setattr(Image, "new", lambda *args: pytest.fail("a picture was allocated"))
    assert "past the probe's limit" in runner.estimate(size).error
    assert "past the probe's limit" in runner.run(size).error


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sizes": "0x5"}, "not a size"),
        ({"sizes": [(1.5, 2)]}, "not a size"),
        ({"images": "no/such.png"}, "no/such.png does not exist"),
        ({"images": [3]}, "not a picture"),
        ({"budget": 0}, "budget is 0"),
        ({"max_pixels": "many"}, "max_pixels is 'many'"),
        ({"min_pixels": 9, "max_pixels": 8}, "above max_pixels"),
        ({"min_pixels": 10**10}, "limit"),
    ],
)
def test_bad_arguments(models, options, words):
    with pytest.raises(Refusal, match=words):
        probe(models / "qwen3", **options)


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(Refusal, match="holds no pictures"):
        collect([tmp_path], [])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("{", "not readable JSON"),
        ("[]", "one JSON object"),
        ("{}", "Cannot build"),
        ('{"image_processor_type": "Nothing"}', "Cannot build"),
        ('{"image_processor_type": "Qwen2VLImageProcessor", "patch_size": "big"}', "Check"),
        ('{"image_processor_type": "Qwen2VLImageProcessor", "size": {"height": 1, "width": 1}}', "Check"),
        ('{"image_processor_type": "SiglipImageProcessor", "size": {"height": 99999, "width": 99999}}', "limit"),
        ('{"image_processor_type": "SiglipImageProcessor", "image_mean": [null, 0.5, 0.5]}', "image_mean"),
        ('{"auto_map": {"AutoImageProcessor": "own.Processor"}}', "never runs"),
    ],
)
def test_a_bad_configuration_is_refused(tmp_path, content, words):
    (tmp_path / IMAGE_FILE).write_text(content)
    (tmp_path / "own.py").write_text("raise SystemExit('code from the folder was run')")
    with pytest.raises(Refusal, match=words) as caught:
        probe(tmp_path)
    assert str(tmp_path) in str(caught.value)


@pytest.mark.parametrize(("owner", "name"), [(Fixed, "predict"), (Fixed, "read"), (pictures, "as_rgb")])
@pytest.mark.parametrize("kind", [TypeError, ValueError])
def test_our_own_error_is_not_blamed_on_the_model_or_a_picture(models, tmp_path, monkeypatch, owner, name, kind):
    def slip(*arguments):
        raise kind("ours")

    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    monkeypatch.setattr(owner, name, slip)
    with pytest.raises(kind, match="^ours$") as caught:
        probe(models / "clip", tmp_path / "a.png")
    assert not isinstance(caught.value, Refusal)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_configuration_saved_on_windows(models, tmp_path, encoding):
    (tmp_path / IMAGE_FILE).write_text((models / "qwen3" / IMAGE_FILE).read_text() + "\r\n", encoding=encoding)
    assert start(find_config(tmp_path / IMAGE_FILE)).run((640, 360)).tokens == 220
