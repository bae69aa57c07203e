"""The right frame and the right colours, from real encoders."""

import io
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from support import barcode, barcoded, write_video

from corrnb.reasons import LeftOut
from corrnb.video import reading
from corrnb.video.pictures import make_picture
from corrnb.video.reading import HAS_SHORTCUTS, read_by_shortcut, read_frames, read_in_order

COUNT = 120
UNEVEN = np.cumsum(np.random.default_rng(0).integers(1, 4, COUNT))
VIDEOS = {
    "mpeg4": {"codec": "mpeg4"},
    "mpeg4 with B-frames": {"codec": "mpeg4", "options": {"bf": "2", "g": "12"}},
    "h264 with a pyramid": {"codec": "libx264", "options": {"x264-params": "keyint=25:bframes=3:b-adapt=0"}},
    "h264 uneven": {"codec": "libx264", "options": {"x264-params": "keyint=30:bframes=2:b-adapt=0"}, "pts": UNEVEN},
    "h264 one group": {"codec": "libx264", "options": {"x264-params": "keyint=999:scenecut=0"}},
    "hevc open": {"codec": "libx265", "options": {"x265-params": "keyint=18:open-gop=1:log-level=none"}},
    "av1": {"codec": "libsvtav1", "options": {"g": "32", "preset": "12"}},
}
DOUBTFUL = {
    "h264 open": {
        "codec": "libx264",
        "options": {"x264-params": "keyint=18:bframes=3:b-adapt=0:open-gop=1:scenecut=0"},
    },
    "intra refresh": {"codec": "libx264", "options": {"x264-params": "keyint=20:intra-refresh=1:bframes=0"}},
    "starts before zero": {"codec": "libx264", "pts": np.arange(COUNT) - 5},
}


def moving():
    return (barcoded(number, (128, 96), 30 * np.sin([number / 9, number / 5])) for number in range(COUNT))


def pixels(_, frame):
    return frame.to_ndarray(format="rgb24")


def choices():
    rng = np.random.default_rng(1)
    some = [np.sort(rng.choice(COUNT - 5, size, replace=False)) for size in (1, 2, 5, 5, 15, 40)]
    return [*some, np.arange(COUNT - 5), np.array([17]), np.array([34, 35, 36, 37])]


@pytest.mark.skipif(not HAS_SHORTCUTS, reason="needs PyAV 18.1")
@pytest.mark.parametrize("kind", VIDEOS)
def test_shortcuts_are_taken_and_give_exactly_the_frames_of_a_full_decode(tmp_path, kind):
    write_video(path := tmp_path / "top.mp4", moving(), **VIDEOS[kind])
    every = read_in_order(path, np.arange(COUNT), pixels)
    assert [barcode(every[number]) for number in range(COUNT)] == list(range(COUNT))
    for wanted in [*choices(), np.array([COUNT - 1])]:
        for threads in (1, 2):
            found = read_by_shortcut(path, wanted, pixels, threads)
            assert sorted(found) == wanted.tolist() and all(np.array_equal(found[n], every[n]) for n in found)


def check_against_plain_decoding(path):
    with av.open(path) as container:
        every = [pixels(0, frame) for frame in container.decode(video=0)]
    for wanted in choices():
        found = read_frames(path, wanted, pixels)
        assert all(np.array_equal(found[number], every[number]) for number in wanted)


@pytest.mark.parametrize("kind", DOUBTFUL)
def test_a_doubtful_video_still_gives_the_right_frames(tmp_path, kind):
    write_video(path := tmp_path / "top.mp4", moving(), **DOUBTFUL[kind])
    check_against_plain_decoding(path)


@pytest.mark.parametrize("kind", VIDEOS)
def test_a_pyav_without_shortcuts_decodes_in_order(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(reading, "HAS_SHORTCUTS", False)
    write_video(path := tmp_path / "top.mp4", moving(), **VIDEOS[kind])
    assert read_by_shortcut(path, np.array([50]), pixels) is None
    assert barcode(read_frames(path, [50], pixels)[50]) == 50


def test_a_title_that_is_not_utf8_is_passed_over(tmp_path):
    def name(stream):
        stream.container.metadata["title"] = stream.metadata["handler_name"] = "Kamera_X"

    write_video(path := tmp_path / "top.mp4", moving(), prepare=name)
    assert b"Kamera_X" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Kamera_X", b"Kamera\xfc\xff"))
    assert barcode(read_frames(path, [50], pixels)[50]) == 50


def test_timestamps_that_hide_the_reordering_are_not_believed(tmp_path):
    write_video(tmp_path / "true.mp4", moving(), **VIDEOS["h264 with a pyramid"])
    with av.open(tmp_path / "true.mp4") as source, av.open(tmp_path / "top.mp4", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for number, packet in enumerate(packet for packet in source.demux() if packet.size):
            packet.stream, packet.pts, packet.dts = stream, 512 * number, 512 * number
            target.mux(packet)
    assert read_by_shortcut(tmp_path / "top.mp4", np.array([1]), pixels) is None
    check_against_plain_decoding(tmp_path / "top.mp4")


def test_a_bad_video_is_unreadable_and_a_short_one_is_short(tmp_path):
    write_video(path := tmp_path / "top.mp4", moving(), codec="libx264")
    with pytest.raises(LeftOut, match="^video_shorter_than_log.*120 frames"):
        read_frames(path, [3, COUNT], pixels)
    good = path.read_bytes()
    middle = len(good) // 2
    playlist = b"ffconcat version 1.0\nfile other.mp4\n"
    (tmp_path / "other.mp4").write_bytes(good)
    for bad in (b"", b"not a video", good[:middle], good[:middle] + bytes(600) + good[middle + 600 :], playlist):
        path.write_bytes(bad)
        with pytest.raises(LeftOut, match="^unreadable:top.mp4"):
            read_frames(path, range(COUNT), pixels)


def first_picture(path, side):
    jpeg = read_frames(path, [0], lambda _, frame: make_picture(frame, side, 90))[0].jpeg
    return np.asarray(Image.open(io.BytesIO(jpeg))).astype(int)


@pytest.mark.parametrize("side", [64, 96, 128, 101, 256])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("space, kr, kb", [(6, 0.299, 0.114), (1, 0.2126, 0.0722)])
def test_colours_survive_each_range_and_matrix(tmp_path, side, full_range, space, kr, kb):
    colours = np.array([[220, 30, 30], [30, 200, 40], [20, 40, 230], [245, 245, 245]])
    r, g, b = colours.T / 255
    y = kr * r + (1 - kr - kb) * g + kb * b
    luma, chroma = (255 * y, 255) if full_range else (16 + 219 * y, 224)
    planes = [luma, 128 + chroma * (b - y) / (2 - 2 * kb), 128 + chroma * (r - y) / (2 - 2 * kr)]
    data = np.concatenate([np.tile(p.repeat(w), h) for p, w, h in zip(planes, (32, 16, 16), (96, 48, 48), strict=True)])
    frame = av.VideoFrame.from_ndarray(data.round().astype(np.uint8).reshape(-1, 128), "yuv420p")

    def tag(stream):
        stream.codec_context.colorspace = frame.colorspace = space
        stream.codec_context.color_range = frame.color_range = 1 + full_range

    write_video(
        tmp_path / "top.mp4", [barcoded(0, (128, 96))], "libx264", {"crf": "1"}, prepare=tag, convert=lambda _: frame
    )
    picture = first_picture(tmp_path / "top.mp4", side)
    assert picture.shape[1] == side
    assert np.abs(picture[side // 3, side // 8 :: side // 4] - colours).max() <= 5


@pytest.mark.skipif(not hasattr(av.VideoStream, "set_display_rotation"), reason="needs PyAV 17.1 to write the tag")
@pytest.mark.parametrize("degrees", [90, 180, -90])
@pytest.mark.parametrize("side", [64, 256])
def test_a_rotation_tag_is_honoured_as_opencv_does(tmp_path, degrees, side):
    write_video(
        path := tmp_path / "top.mp4", moving(), "libx264", prepare=lambda stream: stream.set_display_rotation(degrees)
    )
    picture, shown = first_picture(path, side), cv2.VideoCapture(str(path)).read()[1][..., ::-1]
    assert (picture.shape[0] > picture.shape[1]) == (degrees != 180)
    assert np.abs(picture - cv2.resize(shown, picture.shape[1::-1], interpolation=cv2.INTER_AREA)).mean() < 6


@pytest.mark.skipif(not hasattr(av.VideoStream, "set_display_rotation"), reason="needs PyAV 17.1 to write the tag")
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("flip", ["hflip", "vflip"])
@pytest.mark.parametrize("side", [64, 256])
def test_a_mirror_tag_mirrors_the_turned_picture(tmp_path, degrees, flip, side):
    tagged, plain = tmp_path / "tagged.mp4", tmp_path / "plain.mp4"
    write_video(tagged, moving(), "libx264", prepare=lambda s: s.set_display_rotation(degrees, **{flip: True}))
    write_video(plain, moving(), "libx264")
    expected = np.flip(np.rot90(first_picture(plain, side), degrees // 90), axis=1 if flip == "hflip" else 0)
    assert np.abs(first_picture(tagged, side) - expected).mean() < 3


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
@pytest.mark.parametrize(("aspect", "shape"), [(Fraction(2), (48, 128)), (Fraction(1, 2), (128, 85))])
def test_pixels_that_are_not_square_are_stretched(tmp_path, codec, aspect, shape):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = aspect

    write_video(tmp_path / "top.mp4", [np.zeros((72, 96, 3), np.uint8)] * 3, codec, prepare=prepare)
    assert first_picture(tmp_path / "top.mp4", 128).shape[:2] == shape


def test_reading_a_tag_does_not_keep_the_frame_alive(tmp_path):
    write_video(tmp_path / "top.mp4", moving(), "libx264")  # Its first frame carries the encoder's note.
    frame = read_frames(tmp_path / "top.mp4", [0], lambda _, frame: frame)[0]
    references = sys.getrefcount(frame)
    make_picture(frame, 64, 90)
    assert sys.getrefcount(frame) == references
