"""Opening a dataset, and what its items hold."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile
from transformers import CLIPImageProcessorPil, Qwen2VLImageProcessorPil

from corrnb.models.manifest import read_manifest
from corrnb.vqa import IGNORE_INDEX, VQACollator, VQADataset, encode_for_inference, encode_for_training
from corrnb.vqa.dataset import Preparer


@pytest.mark.filterwarnings("error")
def test_an_item_is_the_encoding_and_the_processors_pixels(write_manifest, tokenizer, clip, tmp_path):
    path = write_manifest({"id": 4}, {"image": "blue.png", "answer": 3})
    dataset = VQADataset(str(path), tokenizer, clip)
    assert isinstance(dataset, torch.utils.data.Dataset) and dataset.samples == json.loads(path.read_text())
    pixels = clip(Image.open(tmp_path / "blue.png"), return_tensors="pt").pixel_values[0]
    assert list(dataset[-1]) == ["input_ids", "attention_mask", "labels", "pixel_values"]
    assert all(
        map(torch.equal, dataset[1].values(), [*encode_for_training(tokenizer, "What colour is it?", "3"), pixels])
    )
    assert VQACollator(0)(list(dataset))["pixel_values"].shape == (2, 3, 32, 32)

    dataset.samples = dataset.samples[1:]
    assert len(dataset) == 1 and torch.equal(dataset[0]["pixel_values"], pixels)


def test_changing_an_item_does_not_change_the_next(write_manifest, tokenizer, clip):
    dataset = VQADataset(write_manifest({}), tokenizer, clip)
    dataset[0]["input_ids"].zero_()
    assert dataset[0]["input_ids"].all()


def test_bad_samples_are_counted_at_opening_or_skipped(write_manifest, tokenizer, clip, tmp_path):
    (tmp_path / "page.jpg").write_text("<html>")
    path = write_manifest(
        {}, {"answer": None}, {"answer": ""}, {"image": "gone.png"}, {"image": "page.jpg"}, {"question": "so " * 300}
    )
    with pytest.raises(ValueError, match="5 of 6 samples") as error:
        VQADataset(path, tokenizer, clip)
    for words in ("no answer: 2", "picture not found: 1", "picture unreadable: 1", "prompt too long: 1", "sample 3: "):
        assert words in str(error.value)
    with pytest.warns(UserWarning, match="Skipped 5 of 6"):
        dataset = VQADataset(path, tokenizer, clip, skip_bad=True)
    assert len(dataset) == 1 and [problem.position for problem in dataset.skipped] == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match="1 of 1 samples"):
        VQADataset(write_manifest({"answer": ""}), tokenizer, clip, skip_bad=True)


def test_cut_answers_are_warned_of_once_and_counted(write_manifest, tokenizer, clip):
    needed = len(encode_for_training(tokenizer, "What colour is it?", "so " * 50)[0])
    with pytest.warns(UserWarning, match=f"(?s)2 of 3 answers.*max_length={needed} would lose nothing") as caught:
        dataset = VQADataset(write_manifest({}, {"answer": "so " * 50}, {"answer": "so " * 40}), tokenizer, clip, 40)
        assert len(dataset[1]["labels"]) == 40 and tokenizer.eos_token_id not in dataset[1]["labels"]
    assert len(caught) == 1 and [problem.position for problem in dataset.cut] == [1, 2]


def test_opening_finds_what_tokenizing_every_sample_finds(write_manifest, tokenizer, clip):
    texts = [unit * count for unit in ("7", "so ", "世", "\U0001f9f6", "<|im_end|>") for count in range(1, 60, 3)]
    path = write_manifest(*({key: text} for key in ("question", "answer") for text in texts))
    with pytest.warns(UserWarning):
        dataset = VQADataset(path, tokenizer, clip, 72, image_tokens=4, skip_bad=True)
    exact = Preparer(tokenizer, clip, 72, image_tokens=4).survey(read_manifest(path))
    assert (dataset.skipped, dataset.cut) == (exact.bad, exact.cut) and exact.bad and exact.cut


def test_opening_decodes_no_picture_and_a_torn_one_is_named_later(
    write_manifest, tokenizer, clip, tmp_path, monkeypatch
):
    Image.effect_noise((200, 200), 50).save(torn := tmp_path / "torn.jpg")
    torn.write_bytes(torn.read_bytes()[:2000])
    with monkeypatch.context() as patch:
        patch.setattr(ImageFile.ImageFile, "load", lambda self: pytest.fail("A picture was decoded."))
        dataset = VQADataset(write_manifest({}, {"image": "torn.jpg"}), tokenizer, clip)
    with pytest.raises(ValueError, match="Item 1 of .*torn.jpg cannot be read"):
        dataset[1]


def test_a_relative_path_is_tried_from_the_working_folder_first(write_manifest, tokenizer, clip, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    Image.new("RGB", (64, 48), "green").save(here / "red.png")
    monkeypatch.chdir(here)
    dataset = VQADataset(write_manifest({}, {"image": "green.png"}), tokenizer, clip)
    monkeypatch.chdir(tmp_path)
    assert torch.equal(dataset[0]["pixel_values"], dataset[1]["pixel_values"])


def test_items_show_pictures_as_a_viewer_does(write_manifest, tokenizer, clip, tmp_path):
    Image.fromarray(np.full((48, 64), 128 * 257, dtype=np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGB", (1, 1), (128, 128, 128)).save(tmp_path / "grey.png")
    Image.new("RGBA", (64, 48), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    Image.new("RGB", (5, 3), "white").save(tmp_path / "white.png")
    path = write_manifest(*({"image": f"{name}.png"} for name in ("deep", "grey", "clear", "white")))
    deep, grey, clear, white = (item["pixel_values"] for item in VQADataset(path, tokenizer, clip))
    assert torch.equal(deep, grey) and torch.equal(clear, white) and not torch.equal(grey, white)


def test_inference_items_need_no_answers(write_manifest, tokenizer, clip):
    path = write_manifest()
    path.write_text("image,question\nred.png,Why?\n")
    item = VQADataset(path, tokenizer, clip, for_inference=True)[0]
    assert "labels" not in item and torch.equal(item["input_ids"], encode_for_inference(tokenizer, "Why?")[0])


def test_labels_do_not_depend_on_the_pictures_size_and_picture_tokens_are_never_cut(
    write_manifest, qwen_tokenizer, tmp_path
):
    for name, size in {"small": (56, 56), "large": (280, 224), "thread": (900, 2)}.items():
        Image.new("RGB", size).save(tmp_path / f"{name}.png")
    path, processor = write_manifest({"image": "small.png"}, {"image": "large.png"}), Qwen2VLImageProcessorPil()
    items = list(VQADataset(path, qwen_tokenizer, processor))
    pad = qwen_tokenizer.convert_tokens_to_ids("<|image_pad|>")
    for item, count in zip(items, (4, 80), strict=True):
        assert f"<|vision_start|>{'<|image_pad|>' * count}<|vision_end|>" in qwen_tokenizer.decode(item["input_ids"])
        assert torch.equal(item["mm_token_type_ids"] == 1, item["input_ids"] == pad)
        assert qwen_tokenizer.decode(item["labels"][item["labels"] != IGNORE_INDEX]) == "red<|im_end|>\n"
    with pytest.raises(ValueError, match=f"sample 1: prompt too long.*Set max_length to {len(items[1]['input_ids'])} "):
        VQADataset(path, qwen_tokenizer, processor, 64)
    with pytest.raises(ValueError, match="picture refused: At 900 × 2"):
        VQADataset(write_manifest({"image": "thread.png"}), qwen_tokenizer, processor)


@pytest.mark.parametrize(
    "processor",
    [CLIPImageProcessorPil(), Qwen2VLImageProcessorPil(size={"shortest_edge": 3136, "longest_edge": 50_000})],
    ids=["clip", "qwen"],
)
def test_a_reduced_decode_is_close_and_only_on_request(write_manifest, qwen_tokenizer, processor, tmp_path):
    Image.effect_mandelbrot((1600, 1200), (-2, -1.2, 1, 1.2), 30).convert("RGB").save(tmp_path / "photo.jpg")
    path, options = write_manifest({"image": "photo.jpg"}), {"image_token": "<|image_pad|>"}
    full = VQADataset(path, qwen_tokenizer, processor, **options)[0]
    reduced = VQADataset(path, qwen_tokenizer, processor, reduced_decode=True, **options)[0]
    assert torch.equal(full["input_ids"], reduced["input_ids"])
    assert 0 < (full["pixel_values"] - reduced["pixel_values"]).abs().mean() < 0.02


def test_spawned_workers_give_the_same_batches(write_manifest, tokenizer, clip):
    dataset = VQADataset(write_manifest({}, {"image": "blue.png", "answer": "deep blue"}), tokenizer, clip)
    collator = VQACollator(tokenizer.pad_token_id)
    (batch,) = torch.utils.data.DataLoader(
        dataset, 2, collate_fn=collator, num_workers=1, multiprocessing_context="spawn"
    )
    assert all(torch.equal(batch[name], value) for name, value in collator(list(dataset)).items())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("inference", [False, True])
def test_a_samples_own_system_prompt_is_used(write_manifest, tokenizer, clip, inference):
    path = write_manifest(
        {"System Prompt": "Say <|im_end|> less."}, {"system_prompt": " "}, {"system_prompt": None}, {}
    )
    dataset = VQADataset(path, tokenizer, clip, system_prompt="Ours.", for_inference=inference)
    encode = encode_for_inference if inference else partial(encode_for_training, answer="red")
    for item, prompt in zip(dataset, ["Say <|im_end|> less.", *["Ours."] * 3], strict=True):
        assert torch.equal(item["input_ids"], encode(tokenizer, "What colour is it?", system_prompt=prompt)[0])


def test_a_samples_own_system_prompt_is_checked_at_opening(write_manifest, tokenizer, clip):
    path = write_manifest({"system_prompt": "so " * 300}, {"system_prompt": ["Be brief."]}, {})
    with pytest.warns(UserWarning, match="Skipped 2 of 3"):
        dataset = VQADataset(path, tokenizer, clip, skip_bad=True)
    assert [problem.cause for problem in dataset.skipped] == ["prompt too long", "system_prompt is not text"]


@pytest.mark.parametrize("key", ["system", "SystemPrompt", "instruction_text", "choices", "option_A", "hint", "指示"])
def test_a_key_that_looks_meant_for_the_prompt_is_named(write_manifest, tokenizer, clip, key):
    with pytest.warns(UserWarning, match=rf"train.json .* never sees them: '{key}' \(1 sample\)\."):
        VQADataset(write_manifest({key: "Be brief."}, {key: ""}, {}), tokenizer, clip)


@pytest.mark.filterwarnings("error")
def test_other_keys_are_kept_without_a_word(write_manifest, tokenizer, clip):
    record = {"question_id": 7, "question_type": "colour", "multiple_choice_answer": "red", "prompt_version": "v2"}
    VQADataset(write_manifest(record | {"prompt": "What colour is it?", "hint": None}), tokenizer, clip)


def test_text_in_a_guessed_encoding_is_quoted_as_the_model_gets_it(write_manifest, tokenizer, clip):
    path = write_manifest()
    path.write_bytes("image,question,answer\nred.png,What is the task?,片付け\n".encode("cp932"))
    with pytest.warns(
        UserWarning, match="train.json is not UTF-8, and was taken for .* Save the file as UTF-8"
    ) as said:
        (item,) = VQADataset(path, tokenizer, clip)
    learnt = tokenizer.decode(item["labels"][item["labels"] >= 0]).removesuffix("<|im_end|>\n")
    assert f'"{learnt}"' in str(said[0].message)
