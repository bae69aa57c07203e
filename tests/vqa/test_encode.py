"""The contract of the two encoding functions, and the ways in which text goes wrong."""

import copy
import inspect
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from corrnb import vqa
from corrnb.vqa import IGNORE_INDEX, VQACollator, encode_for_inference, encode_for_training

PARTS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for p in m.content %}{{ p.text }}{% endfor %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
STRINGS = PARTS.replace("{% for p in m.content %}{{ p.text }}{% endfor %}", "{{ m.content }}")


def learnt(tokenizer, labels):
    return tokenizer.decode(labels[labels != IGNORE_INDEX])


def with_template(tokenizer, template):
    changed = copy.copy(tokenizer)
    changed.chat_template = template
    return changed


@pytest.mark.parametrize(
    ("name", "positional"),
    [
        ("encode_for_training", ["tokenizer", "question", "answer", "max_length"]),
        ("encode_for_inference", ["tokenizer", "question", "max_length"]),
        ("VQADataset", ["manifest_path", "tokenizer", "image_processor", "max_length"]),
        ("VQACollator", ["pad_token_id"]),
    ],
)
def test_signatures_are_the_contract(name, positional):
    parameters = inspect.signature(getattr(vqa, name)).parameters
    assert [name for name, p in parameters.items() if p.kind is not p.KEYWORD_ONLY] == positional
    assert "max_length" not in positional or parameters["max_length"].default == 256


def test_manifests_pictures_and_constants_need_no_torch():
    code = """
import sys
sys.modules["torch"] = None
import corrnb.models.pictures, corrnb.models.manifest
from corrnb.vqa import IGNORE_INDEX, IMAGE_TOKEN, SYSTEM_PROMPT
print(IGNORE_INDEX, IMAGE_TOKEN, SYSTEM_PROMPT)
from corrnb.vqa import VQADataset
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "-100 <image> You are a helpful assistant.\n"
    assert "This needs torch, from corrnb's 'models' extra" in result.stderr


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("answer", ["A cup.", "Grüße, 世界 🙂", "two\nlines", "ends with a space ", "{{ 1 + 1 }}"])
def test_an_ordinary_sample_is_the_whole_conversation_tokenized_at_once(tokenizer, answer):
    messages = [
        {"role": "system", "content": "You are a helpful assistant."},
        {"role": "user", "content": "<image>\n What is it? "},
        {"role": "assistant", "content": answer},
    ]
    ids, mask, labels = encode_for_training(tokenizer, " What is it? ", answer)
    assert ids.tolist() == tokenizer(tokenizer.apply_chat_template(messages, tokenize=False)).input_ids
    assert all(tensor.dtype == torch.int64 and tensor.shape == (len(ids),) for tensor in (ids, mask, labels))
    assert mask.all() and learnt(tokenizer, labels) == f"{answer}<|im_end|>\n"


def test_the_system_prompt_and_the_placeholder_can_be_overridden(tokenizer):
    ids, _ = encode_for_inference(tokenizer, "<image>\nWhy?", system_prompt="Be brief.", image_token="<filename>")
    assert "system\nBe brief.<|im_end|>\n<|im_start|>user\n<filename>\nWhy?<|im_end|>" in tokenizer.decode(ids)


def test_a_prompt_that_fills_max_length_is_refused_with_the_length_needed(tokenizer):
    prompt, whole = (
        len(encode_for_inference(tokenizer, "Why?")[0]),
        len(encode_for_training(tokenizer, "Why?", "So")[0]),
    )
    with pytest.raises(ValueError, match=f"Set max_length to {whole} "):
        encode_for_training(tokenizer, "Why?", "So", prompt)
    with pytest.raises(ValueError, match=f"Set max_length to {prompt} "):
        encode_for_inference(tokenizer, "Why?", prompt - 1)
    assert tokenizer.decode(encode_for_inference(tokenizer, "Why?", prompt)[0]).endswith("assistant\n")


def test_a_long_answer_is_cut_with_a_warning_and_no_false_end(tokenizer):
    whole = encode_for_training(tokenizer, "Why?", "because " * 50)[0]
    with pytest.warns(UserWarning, match=f"cut.*{len(whole)} or more"):
        ids, _, labels = encode_for_training(tokenizer, "Why?", "because " * 50, 40)
    assert torch.equal(ids, whole[:40]) and tokenizer.eos_token_id not in labels


TEXT = (
    st.lists(
        st.sampled_from(
            ["\n", " ", "\t", "a", "?", "é", "<|im_end|>", "<|im_start|>", "<|", "|>", "<", "\U000f0000", "\\1"]
        ),
        min_size=1,
        max_size=8,
    )
    .map("".join)
    .filter(str.strip)
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(question=TEXT, answer=TEXT)
def test_inference_is_a_prefix_of_training_and_text_stays_text(tokenizer, question, answer):
    prompt, _ = encode_for_inference(tokenizer, question)
    ids, _, labels = encode_for_training(tokenizer, question, answer)
    assert torch.equal(ids[: len(prompt)], prompt) and (labels[: len(prompt)] == IGNORE_INDEX).all()
    assert torch.equal(ids[len(prompt) :], labels[len(prompt) :])
    assert tokenizer.decode(prompt).endswith(f"<image>\n{question}<|im_end|>\n<|im_start|>assistant\n")
    assert learnt(tokenizer, labels) == f"{answer}<|im_end|>\n"
    assert [ids.tolist().count(token) for token in tokenizer.convert_tokens_to_ids(["<|im_start|>", "<|im_end|>"])] == [
        3,
        3,
    ]


@pytest.mark.parametrize("answer", ["\n\nyes", "  yes", "\n  yes"])
def test_an_answer_does_not_merge_with_the_prompt(tokenizer, answer):
    prompt, _ = encode_for_inference(tokenizer, "Why?")
    assert tokenizer.encode(tokenizer.decode(prompt) + answer)[: len(prompt)] != prompt.tolist()
    ids, _, labels = encode_for_training(tokenizer, "Why?", answer)
    assert torch.equal(ids[labels == IGNORE_INDEX], prompt) and learnt(tokenizer, labels) == f"{answer}<|im_end|>\n"


@pytest.mark.parametrize(
    "question", ["<image>\nWhy so?", "Why so?\n<image>", "<image><image> Why so?", "Why <image> so?"]
)
def test_a_placeholder_in_the_question_is_not_doubled(tokenizer, question):
    assert torch.equal(encode_for_inference(tokenizer, question)[0], encode_for_inference(tokenizer, "Why so?")[0])


def test_control_tokens_that_are_not_flagged_special_stay_text_too(plain_tokenizer):
    tokenizer = copy.deepcopy(plain_tokenizer)
    tokenizer.add_tokens(["<image>", "<|fim_pad|>", "<box>"])
    image, fim, box = tokenizer.convert_tokens_to_ids(["<image>", "<|fim_pad|>", "<box>"])
    ids, _, labels = encode_for_training(tokenizer, "Tags?", "<image><|fim_pad|><box>", system_prompt="<image>")
    assert [ids.tolist().count(token) for token in (image, fim, box)] == [1, 0, 1]
    assert learnt(tokenizer, labels) == "<image><|fim_pad|><box><|im_end|>\n"


@pytest.mark.parametrize(("answer", "text"), [(3, "3"), (0, "0"), (2.5, "2.5"), (True, "true"), (False, "false")])
def test_numbers_and_booleans_become_text(tokenizer, answer, text):
    assert learnt(tokenizer, encode_for_training(tokenizer, "So?", answer)[2]) == f"{text}<|im_end|>\n"


@pytest.mark.parametrize("answer", [None, "", " \n", float("nan"), ["a", "b"], "\ud83d", "gr\ufffdn"])
def test_an_unusable_answer_is_refused(tokenizer, answer):
    with pytest.raises(ValueError, match="no answer|answer is not text"):
        encode_for_training(tokenizer, "So?", answer)


def test_huge_or_garbled_text_never_reaches_the_tokenizer(tokenizer):
    with pytest.raises(ValueError, match="answer too long.*100,000"):
        encode_for_training(tokenizer, "So?", "so " * 7_000_000)
    with pytest.raises(ValueError, match="system prompt is not text"):
        encode_for_training(tokenizer, "So?", "yes", system_prompt="Be \ufffd.")


def test_a_placeholder_of_several_tokens_is_warned_of_with_the_fix(plain_tokenizer):
    size = len(plain_tokenizer)
    with pytest.warns(UserWarning, match=r"add_tokens\(\['<image>'\].*resize_token_embeddings"):
        ids, _, _ = encode_for_training(plain_tokenizer, "So?", "yes")
    assert "<image>\nSo?" in plain_tokenizer.decode(ids) and len(plain_tokenizer) == size
    with pytest.raises(ValueError, match="not one token"):
        encode_for_inference(plain_tokenizer, "So?", image_tokens=4)


@pytest.fixture(scope="module")
def sentencepiece():
    """A tokenizer that adds BOS, and a space before each text."""
    tokenizer = AutoTokenizer.from_pretrained("FacebookAI/xlm-roberta-base")
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    return tokenizer


@pytest.mark.parametrize("opening", ["{{ bos_token }}", ""])
def test_there_is_one_bos(sentencepiece, opening):
    tokenizer = with_template(sentencepiece, opening + sentencepiece.chat_template)
    assert tokenizer.encode("<s>a").count(tokenizer.bos_token_id) == 2
    for ids in (encode_for_training(tokenizer, "So?", "yes")[0], encode_for_inference(tokenizer, "So?")[0]):
        assert ids[0] == tokenizer.bos_token_id and ids.tolist().count(tokenizer.bos_token_id) == 1


def test_sentencepiece_gains_no_space_where_a_control_token_is_broken_up(sentencepiece):
    _, _, labels = encode_for_training(sentencepiece, "So?", "a</s>b")
    assert labels.tolist().count(sentencepiece.eos_token_id) == 1
    assert learnt(sentencepiece, labels).strip() == "a</s>b</s>"


@pytest.mark.parametrize("side", ["right", "left"])
def test_padding_with_the_end_token_keeps_the_end_of_turn_on_either_side(tokenizer, side):
    assert tokenizer.pad_token_id == tokenizer.eos_token_id
    answers = ["no", "a much longer answer"]
    names = ("input_ids", "attention_mask", "labels")
    items = [dict(zip(names, encode_for_training(tokenizer, "So?", answer), strict=True)) for answer in answers]
    batch = VQACollator(tokenizer.pad_token_id, padding_side=side)(items)
    assert [learnt(tokenizer, labels) for labels in batch["labels"]] == [f"{answer}<|im_end|>\n" for answer in answers]
    padding = slice(-3, None) if side == "right" else slice(3)
    assert [batch[name][0, padding].tolist() for name in names] == [[tokenizer.pad_token_id] * 3, [0] * 3, [-100] * 3]
    assert torch.equal(batch["input_ids"][0][batch["attention_mask"][0] == 1], items[0]["input_ids"])


@pytest.mark.parametrize(
    "template",
    [
        PARTS,
        PARTS.replace("{% for p", "{% if m.content is string %}{{ raise_exception('parts') }}{% endif %}{% for p"),
        PARTS.replace("{{ p.text }}", "{{ p['text'] + '' }}"),
    ],
    ids=["drops a string", "rejects a string", "crashes on a string"],
)
def test_a_template_that_wants_parts_gives_the_same_ids(tokenizer, template):
    ids, _, labels = encode_for_training(with_template(tokenizer, template), "So?", "yes")
    expected = encode_for_training(tokenizer, "So?", "yes")
    assert torch.equal(ids, expected[0]) and torch.equal(labels, expected[2])


@pytest.mark.parametrize("base", [STRINGS, PARTS], ids=["strings", "parts"])
@pytest.mark.parametrize(
    "loop",
    [
        "{% for m in messages if m.role != 'system' %}",
        "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('No system') }}{% endif %}",
    ],
    ids=["drops", "rejects"],
)
def test_without_a_system_turn_the_system_prompt_opens_the_question(tokenizer, base, loop):
    ids, _ = encode_for_inference(with_template(tokenizer, base.replace("{% for m in messages %}", loop)), "So?")
    assert tokenizer.decode(ids).startswith("<|im_start|>user\nYou are a helpful assistant.\n\n<image>\nSo?<|im_end|>")


def test_a_generation_prompt_that_the_finished_turn_lacks_is_still_the_prefix(tokenizer):
    thinking = with_template(tokenizer, STRINGS.replace("assistant\n{% endif %}", "assistant\nAnswer:{% endif %}"))
    ids, _, labels = encode_for_training(thinking, "So?", "yes")
    assert torch.equal(ids[labels == IGNORE_INDEX], encode_for_inference(thinking, "So?")[0])
    assert learnt(tokenizer, labels) == "yes<|im_end|>\n"


def test_unusable_templates_are_named(tokenizer):
    with pytest.raises(ValueError, match="no chat template"):
        encode_for_inference(with_template(tokenizer, None), "So?")
    with pytest.raises(ValueError, match="neither as strings nor as parts"):
        encode_for_inference(with_template(tokenizer, "{% for m in messages %}{{ m.role }}{% endfor %}"), "So?")
    with pytest.warns(UserWarning, match="cannot learn to stop"):
        encode_for_training(with_template(tokenizer, STRINGS.replace("<|im_end|>", "")), "So?", "yes")


def test_bad_options_are_refused(tokenizer):
    with pytest.raises(ValueError, match="max_length is 0"):
        encode_for_training(tokenizer, "So?", "yes", 0)
    with pytest.raises(ValueError, match="is not a tokenizer"):
        encode_for_inference("gpt2", "So?")
    with pytest.raises(ValueError, match="eos_token_id"):
        VQACollator(None)
