"""Real models take the batches as they are."""

import copy

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from corrnb.vqa import SYSTEM_PROMPT, VQACollator, VQADataset, encode_for_inference

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
TINY = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}


def noise(path, size):
    pixels = np.random.default_rng(size).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize(size).save(path)


def losses(model, batch):
    """Each sample's mean loss."""
    with torch.no_grad():
        logits = model(**batch).logits[:, :-1]
    return torch.stack(list(map(torch.nn.functional.cross_entropy, logits, batch["labels"][:, 1:])))


def test_a_tiny_llava_learns_to_look_and_to_stop(write_manifest, tokenizer, clip, tmp_path):
    # A small vocabulary keeps the output layer, and so the test, quick.
    questions, colours = (
        ["What colour is it?", "Name the colour of the whole picture, please."],
        ["red", "green", "blue"],
    )
    small = tokenizer.train_new_from_iterator([*questions, *colours, SYSTEM_PROMPT, "system user assistant"], 400)
    small.add_tokens(["<image>"], special_tokens=True)
    records = [{"image": f"{colour}.png", "question": q, "answer": colour} for q in questions for colour in colours]
    dataset = VQADataset(write_manifest(*records), small, clip, image_tokens=4)
    transformers.set_seed(0)
    model = transformers.LlavaForConditionalGeneration(
        transformers.LlavaConfig(
            vision_config=transformers.CLIPVisionConfig(**TINY, image_size=32, patch_size=16),
            text_config=transformers.Qwen2Config(**TINY, num_key_value_heads=2, vocab_size=len(small)),
            image_token_id=small.convert_tokens_to_ids("<image>"),
        )
    )
    arguments = transformers.TrainingArguments(
        tmp_path / "run",
        max_steps=150,
        learning_rate=5e-3,
        save_strategy="no",
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
    )
    transformers.Trainer(model, arguments, VQACollator(small.pad_token_id), dataset).train()

    items = []
    for record, item in zip(records, dataset, strict=True):
        ids, mask = encode_for_inference(small, record["question"], image_tokens=4)
        items.append({"input_ids": ids, "attention_mask": mask, "pixel_values": item["pixel_values"]})
    batch = VQACollator(small.pad_token_id, padding_side="left")(items)
    assert not batch["attention_mask"].all()
    output = model.eval().generate(
        **batch, max_new_tokens=10, eos_token_id=small.eos_token_id, pad_token_id=small.pad_token_id
    )
    assert small.batch_decode(output[:, batch["input_ids"].shape[1] :]) == [f"{r['answer']}<|im_end|>" for r in records]


def test_llavas_whole_processor_equals_a_fixed_count(write_manifest, tokenizer, clip):
    processor = transformers.LlavaProcessor(clip, copy.copy(tokenizer), 16, "default", num_additional_image_tokens=1)
    whole = VQADataset(write_manifest({}), tokenizer, processor)[0]
    fixed = VQADataset(write_manifest({}), tokenizer, clip, image_tokens=4)[0]
    assert whole.keys() == fixed.keys() and all(torch.equal(whole[name], fixed[name]) for name in fixed)


@pytest.mark.parametrize("size", [(640, 480), (300, 900)])
def test_smolvlm_prompts_and_pixels_equal_its_processors(write_manifest, tmp_path, size):
    processor = transformers.AutoProcessor.from_pretrained(SMOLVLM)
    noise(tmp_path / "photo.png", size)
    content = [{"type": "image", "image": Image.open(tmp_path / "photo.png")}, {"type": "text", "text": "What is it?"}]
    messages = [
        {"role": "system", "content": [{"type": "text", "text": SYSTEM_PROMPT}]},
        {"role": "user", "content": content},
    ]
    own = processor.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )

    path = write_manifest({"image": "photo.png", "question": "What is it?"})
    ours = VQACollator(0)(list(VQADataset(path, processor.tokenizer, processor, 2048, for_inference=True)))
    assert ours.keys() == own.keys() and all(torch.equal(ours[name], own[name]) for name in own)
    with pytest.raises(ValueError, match=f"The prompt takes {own['input_ids'].shape[1]} tokens"):
        VQADataset(path, processor.tokenizer, processor)


def test_smolvlm_gives_a_padded_sample_the_loss_that_it_has_alone(write_manifest, tmp_path):
    # Tiles of 128 pixels in place of 512 make the same kind of batch for a sixteenth of the work.
    sizes = {"size": {"longest_edge": 256}, "max_image_size": {"longest_edge": 128}}
    processor = transformers.AutoProcessor.from_pretrained(SMOLVLM, image_seq_len=4, **sizes)
    model = transformers.AutoModelForImageTextToText.from_pretrained(SMOLVLM, dtype=torch.float32)
    noise(tmp_path / "wide.png", (300, 100))
    path = write_manifest({"answer": "It is red all over."}, {"image": "wide.png", "answer": "Many"})
    items, collator = (
        list(VQADataset(path, processor.tokenizer, processor)),
        VQACollator(processor.tokenizer.pad_token_id),
    )
    assert [len(item["pixel_values"]) for item in items] == [5, 3]
    assert processor.decode(items[1]["labels"][items[1]["labels"] >= 0]) == " Many<end_of_utterance>\n"
    alone = torch.cat([losses(model, collator([item])) for item in items])
    torch.testing.assert_close(losses(model, collator(items)), alone, atol=1e-4, rtol=0)


def test_a_tiny_qwen_vl_takes_mixed_picture_sizes(write_manifest, qwen_tokenizer, tmp_path):
    names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    rope = {"rope_type": "default", "mrope_section": [2, 3, 3], "rope_theta": 10000.0}
    torch.manual_seed(0)
    config = transformers.Qwen2VLConfig(
        text_config=TINY
        | {
            "num_key_value_heads": 2,
            "vocab_size": len(qwen_tokenizer),
            "rope_parameters": rope,
            "bos_token_id": 1,
            "eos_token_id": 2,
        },
        vision_config={"depth": 1, "embed_dim": 32, "hidden_size": 32, "num_heads": 2},
        **{f"{key}_token_id": qwen_tokenizer.convert_tokens_to_ids(f"<|{name}|>") for key, name in names.items()},
    )
    model = transformers.Qwen2VLForConditionalGeneration(config).eval()
    noise(tmp_path / "tall.png", (84, 170))
    path, processor = write_manifest({}, {"image": "tall.png"}), transformers.Qwen2VLImageProcessorPil()
    dataset, collator = VQADataset(path, qwen_tokenizer, processor), VQACollator(qwen_tokenizer.pad_token_id)
    batch = collator(list(dataset))
    assert batch["image_grid_thw"].tolist() == [[1, 4, 4], [1, 12, 6]] and len(batch["pixel_values"]) == 16 + 72
    torch.testing.assert_close(losses(model, batch), torch.cat([losses(model, collator([item])) for item in dataset]))

    arguments = transformers.TrainingArguments(
        tmp_path / "run", max_steps=1, save_strategy="no", report_to=[], use_cpu=True
    )
    before = model.model.visual.patch_embed.proj.weight.clone()
    transformers.Trainer(model, arguments, collator, dataset).train()
    assert not torch.equal(model.model.visual.patch_embed.proj.weight, before)
