"""Manifests and pictures as people have them."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from corrnb.errors import Refusal
from corrnb.models.manifest import read_manifest
from corrnb.models.pictures import UnreadablePicture, open_picture, picture_size

RECORDS = [
    {"image": "red.png", "question": 'Is it "red", or grün?', "answer": "007"},
    {"image": "blue.png", "question": "Two\nlines\u2028?", "answer": "None"},
]
CSV = 'image,question,answer\nred.png,"Is it ""red"", or grün?",007\nblue.png,"Two\nlines\u2028?",None\n'
LLAVA = [
    {
        "image": r["image"],
        "conversations": [{"from": "human", "value": r["question"]}, {"from": "gpt", "value": r["answer"]}],
    }
    for r in RECORDS
]
FORMS = {
    "bom": json.dumps(RECORDS, ensure_ascii=False).encode("utf-8-sig"),
    "utf-16": json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
    "lines": "\r\n\r\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS).encode(),
    "key case": json.dumps([{f"{key.title()} ": value for key, value in r.items()} for r in RECORDS]).encode(),
    "wrapped": json.dumps({"version": 1, "data": RECORDS}).encode(),
    "llava": json.dumps(LLAVA).encode(),
    "csv": CSV.encode(),
    "excel": ("Questions\n\n" + CSV.replace("image,question,answer", "IMAGE,Question,Answer,") + ",,\n")
    .replace("\n", "\r\n")
    .encode("utf-8-sig"),
    "semicolon": 'answer;image;question\n007;red.png;Is it "red", or grün?\nNone;blue.png;"Two\nlines\u2028?"'.encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_samples(write_manifest, form):
    path = write_manifest()
    path.write_bytes(FORMS[form])
    manifest = read_manifest(path)
    assert not manifest.problems
    assert [{"image": Path(*s.images).name, **s.turns[0]._asdict()} for s in manifest.samples] == RECORDS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ('[{"image": "a.png",\n"question"', "not valid JSON.*line 2"),
        ('{\n"image": "a.png",\n', "not valid JSON"),
        ('{"train": [], "val": []}', "Give a list"),
        ("picture,question,answer\na,b,c", "columns image, question and answer"),
        ("image,question,answer,Answer\na,b,c,d", "two columns named 'answer'"),
        ('image,question,answer\na,b,c\na,"b,c\nd,e,f\n', "line 3.*Close the quotes"),
        ("\x00\x01\x02\x00\x00\x00", "not a manifest"),
    ],
)
def test_an_unreadable_manifest_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "m.txt").write_text(text)
    with pytest.raises(Refusal, match=f"m.txt.*{message}"):
        read_manifest(tmp_path / "m.txt")


def test_a_bad_record_costs_only_itself(write_manifest):
    path = write_manifest()
    chat = LLAVA[0] | {"id": "chat-7", "conversations": LLAVA[0]["conversations"][::-1]}
    records = [RECORDS[0], chat, 5, RECORDS[0] | {"Answer": "x"}, RECORDS[0] | {"image": "https://example.org/a.png"}]
    path.write_text("\n".join([*map(json.dumps, records), '{"image": "re']))
    manifest = read_manifest(path)
    causes = ["not a question and its answer", "not a record", "two values for a key", "picture not found", "not JSON"]
    assert [(problem.position, problem.cause) for problem in manifest.problems] == list(enumerate(causes, 1))
    assert len(manifest.samples) == 1 and "'chat-7'" in manifest.problems[0].detail

    path.write_text("image,question,answer\nred.png,Red, or blue?,red\n")
    assert [problem.cause for problem in read_manifest(path).problems] == ["too many cells"]


@pytest.mark.parametrize(
    ("encoding", "question", "answer"),
    [
        ("cp932", "タオルは畳まれていますか", "はい、畳まれています"),
        ("cp949", "수건이 접혀 있습니까", "네 접혀 있습니다"),
        ("gbk", "毛巾叠好了吗", "是的，已经叠好了"),
    ],
)
def test_a_table_from_an_east_asian_spreadsheet_is_read_right(write_manifest, encoding, question, answer):
    path = write_manifest()
    path.write_bytes(f"image,question,answer\r\nred.png,{question},{answer}\r\n".encode(encoding))
    (sample,) = read_manifest(path).samples
    assert (sample.record["question"], sample.record["answer"]) == (question, answer)


LOST = [RECORDS[0] | {"note": "\ufffd"}, RECORDS[0] | {"answer": "gr\ufffdn"}]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (json.dumps(LOST, indent=1), 11),
        (json.dumps({"data": LOST}, indent=1, ensure_ascii=False), 12),
        ("\n\n".join(map(json.dumps, LOST)), 3),
        ('image,question,answer\nred.png,"Two\nlines?",yes\nred.png,Colour?,gr\ufffdn\n', 4),
    ],
)
def test_text_that_lost_characters_is_named_by_file_and_line(write_manifest, text, line):
    path = write_manifest()
    path.write_text(text, encoding="utf-8")
    manifest = read_manifest(path)
    assert [sample.position for sample in manifest.samples] == [0]
    assert manifest.problems[0].detail.startswith(f"{path}, line {line}: ")


def test_text_past_the_limit_is_refused(write_manifest):
    path = write_manifest({"answer": "a" * 100_000}, {"answer": "a" * 100_001}, {"question": "so " * 7_000_000})
    assert [problem.cause for problem in read_manifest(path).problems] == ["answer too long", "question too long"]
    path.write_text("image,question,answer\nred.png,Why?," + "so " * 100_000)
    with pytest.raises(Refusal, match="line 2.*within 100,000 characters"):
        read_manifest(path)


def test_paths_from_another_system_are_found(write_manifest, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "red.png").rename(picture := tmp_path / "sub" / "cafe\u0301.png")
    assert read_manifest(write_manifest({"image": " sub\\caf\u00e9.png"})).samples[0].images == (str(picture),)
    assert read_manifest(write_manifest({"image": picture.name}), image_root=picture.parent).samples[0].images == (
        str(picture),
    )


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_are_scaled(tmp_path, suffix):
    ramp = np.linspace(0, 65535, 256).astype(np.uint16)[None]
    Image.fromarray(ramp).save(tmp_path / f"ramp.{suffix}")
    assert np.asarray(open_picture(tmp_path / f"ramp.{suffix}"))[0, :, 1].tolist() == list(range(256))


def test_floats_are_scaled(tmp_path):
    Image.fromarray(np.array([[0, 0.2, 1, np.nan]], dtype=np.float32)).save(tmp_path / "depth.tif")
    assert np.asarray(open_picture(tmp_path / "depth.tif"))[0, :, 0].tolist() == [0, 51, 255, 0]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_upright_and_its_header_says_so(tmp_path, suffix, orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    pixels = np.random.default_rng(0).integers(0, 256, (16, 24, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / f"photo.{suffix}", exif=tags)
    with Image.open(path) as stored:
        assert np.array_equal(open_picture(path), ImageOps.exif_transpose(stored))
    assert picture_size(path) == open_picture(path).size == ((16, 24) if orientation > 4 else (24, 16))


@pytest.mark.parametrize(
    ("mode", "fill", "name", "options", "shown"),
    [
        ("RGBA", (0, 0, 0, 0), "a.png", {}, (255, 255, 255)),
        ("RGBA", (255, 0, 0, 128), "a.png", {}, (255, 127, 127)),
        ("LA", (0, 0), "a.png", {}, (255, 255, 255)),
        ("RGB", (1, 2, 3), "a.png", {"transparency": (1, 2, 3)}, (255, 255, 255)),
        ("I;16", 0, "a.png", {"transparency": 0}, (255, 255, 255)),
        ("P", (0, 0, 255), "a.gif", {}, (0, 0, 255)),
        ("P", (0, 0, 255), "a.png", {"transparency": 0}, (255, 255, 255)),
        ("CMYK", (0, 255, 255, 0), "a.jpg", {}, (255, 0, 0)),
        ("CMYK", (0, 255, 255, 0), "a.jpg", {"icc_profile": b"damaged"}, (255, 0, 0)),
        ("1", 1, "a.png", {}, (255, 255, 255)),
    ],
)
def test_a_picture_looks_as_in_a_viewer(tmp_path, mode, fill, name, options, shown):
    Image.new(mode, (8, 8), fill).save(tmp_path / name, **options)
    picture = open_picture(tmp_path / name)
    assert picture.mode == "RGB" and picture.getpixel((4, 4)) == shown


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_remembered_header_gives_pillows_verdict_on_the_file(tmp_path, suffix):
    Image.effect_mandelbrot((40, 30), (-2, -1, 1, 1), 20).convert("RGB").save(path := tmp_path / f"a.{suffix}")
    whole = path.read_bytes()
    assert picture_size(path) == (40, 30)
    for at in range(min(len(whole), 700)):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :]):
            path.write_bytes(data)
            try:
                with Image.open(path) as picture:
                    assert picture_size(path) == picture.size
            except (OSError, ValueError, SyntaxError):
                with pytest.raises(UnreadablePicture, match=f"a.{suffix}"):
                    picture_size(path)


def test_a_torn_picture_is_named(tmp_path):
    Image.effect_noise((200, 200), 50).save(path := tmp_path / "torn.jpg")
    path.write_bytes(path.read_bytes()[:2000])
    assert picture_size(path) == (200, 200)
    with pytest.raises(UnreadablePicture, match="torn.jpg cannot be read"):
        open_picture(path)
