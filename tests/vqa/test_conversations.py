"""Samples with several pictures and several turns."""

import copy
import json

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from corrnb.cli.main import main
from corrnb.models.manifest import Turn
from corrnb.vqa import SYSTEM_PROMPT, VQACollator, VQADataset
from corrnb.vqa.tokens import Encoder

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
TINY = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
TALK = ("Is <image> darker than <image>?", "No.", "And <image>?", "Yes, a little.", "Why?", "It is blue.")
THREE = ["red.png", "green.png", "blue.png"]


def chat(images, *texts):
    messages = [{"from": "gpt" if at % 2 else "human", "value": text} for at, text in enumerate(texts)]
    return {"image": images, "conversations": messages, "question": None}


def rendered(tokenizer, *texts):
    messages = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(texts)]
    return tokenizer.apply_chat_template([{"role": "system", "content": SYSTEM_PROMPT}, *messages], tokenize=False)


def learnt(tokenizer, item):
    return tokenizer.decode(item["labels"][item["labels"] >= 0])


def losses(model, batch):
    with torch.no_grad():
        logits = model(**batch).logits[:, :-1]
    return torch.stack(list(map(torch.nn.functional.cross_entropy, logits, batch["labels"][:, 1:])))


def test_the_ids_are_the_templates_and_every_answer_is_learnt(write_manifest, tokenizer, clip, tmp_path):
    (item,) = VQADataset(write_manifest(chat(THREE, *TALK)), tokenizer, clip, image_tokens=4)
    assert item["input_ids"].tolist() == tokenizer.encode(rendered(tokenizer, *TALK).replace("<image>", "<image>" * 4))
    assert learnt(tokenizer, item) == "".join(f"{answer}<|im_end|>\n" for answer in TALK[1::2])
    pixels = clip([Image.open(tmp_path / name) for name in THREE], return_tensors="pt").pixel_values
    assert torch.equal(item["pixel_values"], pixels)

    path = write_manifest(chat(THREE, *TALK), chat(THREE, *TALK[:-1]))
    for prompt in VQADataset(path, tokenizer, clip, image_tokens=4, for_inference=True):
        rest = item["input_ids"][len(prompt["input_ids"]) :]
        assert torch.equal(torch.cat([prompt["input_ids"], rest]), item["input_ids"]) and "labels" not in prompt
        assert tokenizer.decode(rest) == "It is blue.<|im_end|>\n"


@pytest.mark.parametrize(
    ("images", "written", "meant"),
    [
        (THREE[:2], ["Same?", "no"], ["<image>\n<image>\nSame?", "no"]),
        (THREE[:1], ["Hello", "Hi", "Colour?\n<image>", "red"], ["Hello", "Hi", "<image>\nColour?", "red"]),
        ("red.png", ["<image>\nA?", "a", "<image>\nB?", "b"], ["<image>\nA?", "a", "B?", "b"]),
    ],
)
def test_where_pictures_go(write_manifest, tokenizer, clip, images, written, meant):
    (item,) = VQADataset(write_manifest(chat(images, *written)), tokenizer, clip)
    assert tokenizer.decode(item["input_ids"]) == rendered(tokenizer, *meant)


PIECES = ["\n", " ", "a", "é", "<|im_end|>", "<|im_start|>", "<", "\U000f0000", "\U000f0001", "ﷺ", "1"]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).filter(str.strip)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(turns=st.lists(st.builds(Turn, TEXT, TEXT), min_size=1, max_size=3))
def test_each_turns_prompt_is_a_prefix_and_text_stays_text(tokenizer, turns):
    encoder = Encoder(tokenizer)
    tokens = encoder.encode(turns)
    for at, (turn, span) in enumerate(zip(turns, tokens.answers, strict=True)):
        assert tokens.ids[: span.start] == encoder.encode([*turns[:at], Turn(turn.question, "")]).ids
        assert tokenizer.decode(tokens.ids[span.start : span.stop]) == f"{turn.answer}<|im_end|>\n"
    assert tokens.ids.count(tokenizer.eos_token_id) == 1 + 2 * len(turns)
    assert len(encoder.encode(turns[:1]).ids) <= encoder.at_most(turns[0])


@pytest.mark.parametrize(
    ("content", "ending", "expected"),
    [
        ("{{ m.content | trim }}", "", "a<|im_end|>\nb<|im_end|>\n"),
        ("{{ 'Hm. ' if loop.last and m.role[0] == 'a' }}{{ m.content }}", "", " a <|im_end|>\nHm. b<|im_end|>\n"),
        ("{{ m.content }}", "{% else %}<|endoftext|>", " a <|im_end|>\nb<|im_end|>\n<|endoftext|>"),
    ],
    ids=["trims", "thinks in the last turn only", "closes the whole conversation"],
)
def test_templates_that_treat_earlier_answers_differently(write_manifest, tokenizer, clip, content, ending, expected):
    tokenizer = copy.copy(tokenizer)
    tokenizer.chat_template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n" + content + "<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n" + ending + "{% endif %}"
    )
    texts = "<image>\nA?", " a ", "B?", "b"
    (item,) = VQADataset(write_manifest(chat("red.png", *texts)), tokenizer, clip)
    assert tokenizer.decode(item["input_ids"]) == rendered(tokenizer, *texts)
    assert learnt(tokenizer, item) == expected


def test_later_turns_may_be_cut_but_never_a_picture(write_manifest, tokenizer, clip):
    path = write_manifest(chat(THREE, *TALK))
    (whole,) = VQADataset(path, tokenizer, clip)
    second = whole["labels"].tolist().index(tokenizer.encode("Yes")[0])
    with pytest.warns(UserWarning, match="1 of 1 answers"):
        (item,) = VQADataset(path, tokenizer, clip, second + 1)
    assert learnt(tokenizer, item) == "No.<|im_end|>\nYes"
    with pytest.raises(ValueError, match=f"prompt too long.*Set max_length to {len(whole['labels'])} "):
        VQADataset(path, tokenizer, clip, second)


def test_bad_conversations_are_named_at_opening(write_manifest, tokenizer, clip):
    records = {
        "placeholders do not match pictures": chat(THREE[:2], *TALK),
        "picture not found": chat(["red.png", "gone.png"], "Same?", "no"),
        "no answer": chat("red.png", "A?", "", "B?", "b"),
        "answer is not text": chat("red.png", "A?", "a", "B?", "\ufffd"),
        "not a question and its answer": chat("red.png", "A?", "a", "B?"),
        "conversation too long": chat("red.png", *["so " * 9000] * 4),
        "image is not text": chat([], "A?", "a"),
    }
    with pytest.warns(UserWarning, match="Skipped 7 of 8"):
        dataset = VQADataset(write_manifest(*records.values(), {}), tokenizer, clip, skip_bad=True)
    assert [problem.cause for problem in dataset.skipped] == list(records)
    with pytest.raises(ValueError, match="several pictures"):
        VQADataset(write_manifest(chat(THREE, *TALK)), tokenizer, transformers.Siglip2ImageProcessorPil())


def test_a_tiny_llava_gives_each_sample_its_own_pictures(write_manifest, tokenizer, clip):
    torch.manual_seed(0)
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**TINY, image_size=32, patch_size=16),
        text_config=transformers.Qwen2Config(**TINY, num_key_value_heads=2, vocab_size=len(tokenizer)),
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
    )
    model = transformers.LlavaForConditionalGeneration(config).eval()
    path = write_manifest({"image": "blue.png"}, chat(THREE, *TALK), chat(THREE[1:], "Same?", "no"))
    items, collator = list(VQADataset(path, tokenizer, clip, image_tokens=4)), VQACollator(0)
    assert collator(items)["pixel_values"].shape == (6, 3, 32, 32)
    torch.testing.assert_close(losses(model, collator(items)), torch.cat([losses(model, collator([i])) for i in items]))


@pytest.mark.parametrize("kind", ["Qwen2VL", "LlavaNext"])
def test_a_batchs_pictures_are_those_of_the_processor(write_manifest, qwen_tokenizer, tmp_path, kind):
    processor = getattr(transformers, f"{kind}ImageProcessorPil")()
    Image.effect_mandelbrot((90, 700), (-2, -1, 1, 1), 20).save(tmp_path / "tall.png")
    path = write_manifest(chat(["tall.png", "red.png"], "Same?", "no"), {"image": "blue.png"})
    batch = VQACollator(0)(list(VQADataset(path, qwen_tokenizer, processor, 1024, image_token="<|image_pad|>")))
    pictures = [Image.open(tmp_path / f"{name}.png").convert("RGB") for name in ("tall", "red", "blue")]
    own = processor(pictures, return_tensors="pt")
    assert all(torch.equal(batch[name], own[name]) for name in own)
    if kind == "Qwen2VL":
        is_picture = batch["input_ids"] == qwen_tokenizer.convert_tokens_to_ids("<|image_pad|>")
        assert torch.equal(batch["mm_token_type_ids"] == 1, is_picture) and 4 * is_picture.sum() == len(
            own.pixel_values
        )


def test_smolvlm_gets_what_its_own_processor_makes(write_manifest, tmp_path):
    sizes = {"size": {"longest_edge": 256}, "max_image_size": {"longest_edge": 128}}
    processor = transformers.AutoProcessor.from_pretrained(SMOLVLM, image_seq_len=4, **sizes)
    Image.new("RGB", (300, 100), "pink").save(tmp_path / "wide.png")
    red, wide, blue = ({"type": "image", "image": Image.open(tmp_path / f"{n}.png")} for n in ("red", "wide", "blue"))
    contents = [[SYSTEM_PROMPT], [red, wide, "Same?"], ["No."], ["And ", blue, "?"], ["Nor that."]]
    messages = [
        {"role": role, "content": [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]}
        for role, parts in zip(["system", *["user", "assistant"] * 2], contents, strict=True)
    ]
    own = processor.apply_chat_template(messages, tokenize=True, return_dict=True, return_tensors="pt")
    record = chat(["red.png", "wide.png", "blue.png"], "<image>\n<image>\nSame?", "No.", "And <image>?", "Nor that.")
    items = list(VQADataset(write_manifest(record, {}), processor.tokenizer, processor))
    assert all(torch.equal(VQACollator(0)(items[:1])[name], own[name]) for name in own)
    assert learnt(processor.tokenizer, items[0]) == " No.<end_of_utterance>\n Nor that.<end_of_utterance>\n"
    assert VQACollator(0)(items)["pixel_values"].shape == (2, 13, 3, 128, 128)


def test_the_audit_sees_every_picture_and_turn(write_manifest, tmp_path, capsys):
    Image.effect_noise((200, 200), 50).save(torn := tmp_path / "torn.jpg")
    torn.write_bytes(torn.read_bytes()[:2000])
    other = (*TALK[:-1], "<b>No.</b>")
    swapped, broken = chat(THREE[::-1], *TALK), chat(["red.png", "torn.jpg"], "Same?", "no")
    write_manifest(chat(THREE, *TALK), chat(THREE, *TALK), chat(THREE, *other), swapped, broken)
    write_manifest({"image": "green.png"}, name="val.json")
    assert main(["vqa", "audit", str(tmp_path), "--tokenizer", SMOLLM, "--json", "--out", str(tmp_path / "o")]) == 1
    found = json.loads(capsys.readouterr().out)
    train = found["splits"]["train.json"]
    assert [(problem["position"], problem["cause"]) for problem in train["bad"]] == [(4, "picture fails to decode")]
    assert (train["duplicates"], train["contradictions"]) == ([[0, 1]], [[0, 1, 2]])
    assert (train["commonest_answer_score"], train["per_question_score"]) == (4 / 12, 11 / 12)
    assert found["shared_pictures"] == [{"train.json": 0, "val.json": 0}]
    page = (tmp_path / "o/audit.html").read_text(encoding="utf-8")
    first = page.partition("As the model gets them")[2].partition("train.json, sample 0")[0]
    assert first.count("<img") == 3 and "red.png, green.png, blue.png" in page and "<b>No.</b>" not in page
    assert all(f'<span class="token learnt">{word}</span>' in page for word in ("No", "Yes", "It"))
