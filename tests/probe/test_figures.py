"""Sizes, tokens, rebuilt pictures and coordinates, against the real processors."""

import math
import random
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image
from support import KIT

from corrnb.errors import Refusal
from corrnb.models.processors import find_config
from corrnb.probe import probe
from corrnb.probe.families import Fixed, family_of
from corrnb.probe.runner import Runner, start
from corrnb.probe.views import square_round_trip

TABLE = [
    ([4096, 2560], [1, 160, 256], [4096, 2560], 10240),
    ([128, 64], [1, 12, 24], [384, 192], 72),
    ([1920, 1080], [1, 68, 120], [1920, 1088], 2040),
    ([1280, 720], [1, 44, 80], [1280, 704], 880),
    ([640, 480], [1, 30, 40], [640, 480], 300),
    ([640, 360], [1, 22, 40], [640, 352], 220),
    ([8000, 6000], [1, 220, 294], [4704, 3520], 16170),
    ([1, 1], [1, 16, 16], [256, 256], 64),
    ([25, 5000], [1, 312, 2], [32, 4992], 156),
    ([20, 5000], None, None, None),
]


def noise(size):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), dtype=np.uint8))


def same(seen, expected):
    """Equal, or within rounding where torchvision did the resizing."""
    return np.abs(np.asarray(seen, dtype=int) - expected).mean() <= (0.5 if find_spec("torchvision") else 0)


def test_qwen3_table_comes_from_running_the_processor(models, calls):
    result = probe(KIT / "qwen3-vl" if KIT.is_dir() else models / "qwen3", sizes=[row[0] for row in TABLE]).to_dict()
    rows = [
        (row["source"], row["grid_thw"], row["resized"], row["tokens"]) for row in result["images"] + result["bounds"]
    ]
    assert rows == TABLE + TABLE[:2]
    assert [calls.count(tuple(row[0])) for row in TABLE] == [1] * len(TABLE)
    assert "aspect ratio" in result["images"][-1]["error"]
    assert result["attributes"]["min_pixels"] is None
    assert result["attributes"]["size"] == {"shortest_edge": 65536, "longest_edge": 16777216}
    assert result["boxes"] == "1000"


def random_size(rng, longest):
    if rng.random() < 0.3:  # On and beside the halves where rounding turns.
        return tuple(rng.choice((14, 16)) * rng.randint(1, 30) + rng.randint(-1, 1) for _ in range(2))
    return tuple(int(math.exp(rng.uniform(0, math.log(longest)))) for _ in range(2))


def qwen_options(rng):
    low, high = (int(math.exp(rng.uniform(5, 12))) for _ in range(2))
    return {"min_pixels": low, "max_pixels": high, "patch_size": rng.choice((14, 16)), "merge_size": rng.randint(1, 3)}


def clip_options(rng):
    short = rng.randint(8, 60)
    crop = {"height": rng.randint(4, short), "width": rng.randint(4, short)}
    return {"size": {"shortest_edge": short}, "crop_size": crop, "do_center_crop": rng.random() < 0.6}


def siglip_options(rng):
    return {"size": {"height": rng.randint(8, 99), "width": rng.randint(8, 99)}}


def tile_options(rng):
    sides = {"size": {"longest_edge": rng.randint(20, 200)}, "max_image_size": {"longest_edge": rng.randint(16, 64)}}
    return sides | {"do_image_splitting": rng.random() < 0.9}


@pytest.mark.parametrize(
    ("name", "options", "rounds"),
    [("qwen3", qwen_options, 100), ("clip", clip_options, 40), ("siglip", siglip_options, 10)]
    + [("tiles", tile_options, 60), ("smolvlm2", tile_options, 20)],
)
def test_arithmetic_agrees_with_the_processor(models, name, options, rounds):
    rng, config, accepted = random.Random(3), find_config(models / name), 0
    for _ in range(rounds):
        processor = config.load(**options(rng))
        family = family_of(processor, config)
        for size in (random_size(rng, 1200) for _ in range(6)):
            expected, found = family.predict(size), Runner(processor, family).run(size)
            assert found.measured
            assert (found.error and expected.error) or found == expected, (family, size)
            accepted += not found.error
            if isinstance(family, Fixed):  # The size before the crop is not in the usual output.
                uncropped = processor(Image.new("RGB", size), do_center_crop=False)["pixel_values"][0]
                assert tuple(uncropped.shape)[:0:-1] == expected.scaled
    assert accepted > 5 * rounds


def test_tiles_past_the_processors_own_cap(models):
    config = find_config(models / "tiles")
    processor = config.load(size={"longest_edge": 5000}, max_image_size={"longest_edge": 100})
    family = family_of(processor, config)
    for size in ((900, 40), (31, 700)):
        assert Runner(processor, family).run(size) == family.predict(size)


@pytest.mark.parametrize("name", ["qwen3", "qwen2", "siglip"])
@pytest.mark.parametrize("size", [(640, 360), (101, 333), (1500, 900)])
def test_rebuilt_picture_is_the_resized_source(models, name, size):
    found, (seen,) = start(find_config(models / name)).see(noise(size))
    assert same(seen, noise(size).resize(found.resized, Image.Resampling.BICUBIC))


def test_clip_shows_its_crop(models):
    result = probe(models / "clip", noise((640, 480)))
    row = result.to_dict()["images"][0]
    assert (row["resized"], row["tokens"], row["grid_thw"], row["patches"]) == ([224, 224], None, None, 256)
    assert row["kept"] == pytest.approx([79.5, 0, 560.5, 480], abs=0.1)
    whole = noise((640, 480)).resize((298, 224), Image.Resampling.BICUBIC)
    assert same(result.seen(), whole.crop((37, 0, 261, 224)))


def test_tiles_are_put_back_together(models):
    found, (seen, overview) = start(find_config(models / "tiles")).see(noise((512, 384)))
    assert (found.tiles, found.tokens, overview.size) == ((4, 3), 13 * 64, (128, 128))
    assert np.array_equal(seen, noise((512, 384)))


def test_smolvlm_tokens_are_those_of_its_prompt():
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
    from transformers import AutoProcessor

    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    try:
        hf_hub_download(name, "preprocessor_config.json")
    except (LocalEntryNotFoundError, HfHubHTTPError) as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    runner = start(find_config(name))
    processor = AutoProcessor.from_pretrained(name)
    for size in ((640, 480), (100, 900)):
        ids = processor(text="<image>", images=[Image.new("RGB", size)])["input_ids"][0]
        assert runner.run(size).tokens == list(ids).count(processor.image_token_id)


@pytest.mark.parametrize(
    ("name", "tokens", "boxes"), [("qwen2", 391, "1000"), ("qwen2.5", 391, "resized"), ("llava", 256, None)]
)
def test_tokens_and_box_convention(models, name, tokens, boxes):
    result = probe(models / name, sizes=(640, 480))
    assert (result.images[0].tokens, result.boxes) == (tokens, boxes)


@pytest.mark.parametrize("name", ["qwen3", "qwen2.5", "clip", "siglip", "tiles"])
@pytest.mark.parametrize("size", [(640, 360), (333, 1001), (90, 50), (2000, 1300)])
def test_a_drawn_square_maps_back_within_a_pixel(models, name, size):
    runner = start(find_config(models / name))
    found = runner.run(size)
    square, edges = square_round_trip(runner, found)
    on_scale = np.divide(edges, found.resized * 2) * 1000
    assert np.abs(found.convert(edges, "resized", "source") - square).max() < 1
    assert np.abs(found.convert(on_scale, "1000", "source") - square).max() < 1
    assert np.abs(found.convert(square, "source", "resized") - edges).max() < 1


def test_a_crop_that_pads_is_not_mapped(models):
    config = find_config(models / "clip")
    processor = config.load(size={"shortest_edge": 101})
    runner = Runner(processor, family_of(processor, config))
    found = runner.run((200, 150))
    assert (found.resized, found.ratio) == ((224, 224), None)


def test_coordinates_take_arrays_and_refuse_the_rest(models):
    found = start(find_config(models / "qwen3")).run((640, 360))
    assert found.convert([[[0, 0], [640, 360]]], "source", "1000").round().tolist() == [[[0, 0], [1000, 1000]]]
    assert found.convert([], "source", "1000").size == 0
    for arguments, words in ((([1, 2, 3], "source", "1000"), "shape"), (([1, 2], "src", "1000"), "'source'")):
        with pytest.raises(Refusal, match=words):
            found.convert(*arguments)
    with pytest.raises(Refusal, match="cannot be mapped"):
        replace(found, scaled=None).convert([1, 2], "source", "1000")


@pytest.mark.parametrize(("name", "resized"), [("convnext", (224, 224)), ("siglip2", None)])
def test_an_unknown_processor_says_what_it_cannot_tell(models, name, resized):
    result = probe(models / name, sizes="640x480", max_pixels=5000, budget=100)
    found = result.images[0]
    assert (found.resized, found.tokens, found.ratio, found.error) == (resized, None, None, None)
    assert found.shape and "pixel_values" in found.keys
    assert "does not tell" in repr(result) and "not applied" in repr(result)
    assert not result.budget.met
    assert ("Rebuilt from" in result._repr_html_()) == bool(resized)
