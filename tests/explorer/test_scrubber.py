from fractions import Fraction

import cv2
import numpy as np
import pytest
from support import barcode, barcoded, write_video

from corrnb import Refusal
from corrnb.explorer.scrubber import Scrubber

COUNT = 150
VIDEOS = {
    "mpeg4": ("top.mp4", "mpeg4", {"g": "12"}),
    "mpeg4 with B-frames": ("top.mp4", "mpeg4", {"g": "30", "bf": "2"}),
    "h264": ("top.mp4", "libx264", {"g": "60", "bf": "3"}),
    "h264, open groups": ("top.mp4", "libx264", {"x264-params": "open-gop=1:keyint=40:scenecut=0:b-adapt=0"}),
    "h264 in Matroska": ("top.mkv", "libx264", {"g": "40"}),
    "h264 in MPEG-TS": ("top.ts", "libx264", {"g": "40"}),
    "h264 with no times": ("top.h264", "libx264", {"g": "40"}),
    "hevc": ("top.mp4", "libx265", {"x265-params": "keyint=40:log-level=none:pools=none"}),
}


def video(folder, kind="h264"):
    name, codec, options = VIDEOS[kind]
    write_video(folder / name, (barcoded(number) for number in range(COUNT)), codec, options)
    return folder / name


def shown(jpeg):
    return barcode(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR))


@pytest.mark.parametrize("kind", VIDEOS)
def test_every_picture_is_the_frame_that_it_says_however_the_hand_moves(tmp_path, kind):
    scrubber, random = Scrubber(video(tmp_path, kind), capacity=5), np.random.default_rng(0)
    for target in [COUNT - 1, 0, *random.integers(COUNT, size=60).tolist()]:
        for abandoned in (target, *random.integers(COUNT, size=2).tolist() * 3):
            position, jpeg = scrubber.picture(abandoned, patience=0)
            assert shown(jpeg) == position
        position, jpeg = scrubber.picture(target)
        assert shown(jpeg) == position == target
        assert len(scrubber.cache) <= 5


def test_a_request_out_of_time_gives_a_stand_in_and_the_next_carries_on(tmp_path):
    scrubber = Scrubber(video(tmp_path, "mpeg4"))
    assert [scrubber.picture(100, patience=0)[0] for _ in range(6)] == [96, 97, 98, 99, 100, 100]


def test_a_frame_that_was_skipped_for_a_later_one_can_still_be_had(tmp_path):
    path = video(tmp_path)
    for target in range(3, 20):
        scrubber = Scrubber(path)
        for position in (target, 55):
            scrubber.picture(position, patience=0)
        assert shown(scrubber.picture(target)[1]) == target


def test_wide_pixels_are_shown_as_a_build_stores_them(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    write_video(tmp_path / "top.mp4", map(barcoded, range(10)), "libx264", prepare=widen)
    jpeg = Scrubber(tmp_path / "top.mp4").picture(7)[1]
    assert shown(jpeg) == 7 and cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).shape == (72, 192, 3)


def test_cached_frames_need_no_file(tmp_path):
    scrubber, wanted = Scrubber(path := video(tmp_path)), [*range(90, 120, 3), *range(30, 90, 3)]
    for position in wanted:
        scrubber.picture(position)
    scrubber.close()
    path.unlink()
    assert [shown(scrubber.picture(position)[1]) for position in wanted] == wanted
    with pytest.raises(Refusal, match="Frame 140 of .*top.mp4"):
        scrubber.picture(140)


@pytest.mark.parametrize("kind", ["h264", "h264 with no times"])
def test_a_frame_past_the_end_is_refused_and_the_rest_still_show(tmp_path, kind):
    scrubber = Scrubber(video(tmp_path, kind))
    with pytest.raises(Refusal, match="Restore"):
        scrubber.picture(COUNT)
    assert shown(scrubber.picture(7)[1]) == 7


@pytest.mark.parametrize("content", [b"", b"not a video" * 100])
def test_a_file_that_is_no_video_is_refused(tmp_path, content):
    (tmp_path / "top.mp4").write_bytes(content)
    with pytest.raises(Refusal, match="top.mp4"):
        Scrubber(tmp_path / "top.mp4").picture(0)
