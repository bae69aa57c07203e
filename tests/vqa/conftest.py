"""Real tokenizers and processors, and a way to write a manifest."""

import copy
import json

import pytest
from PIL import Image

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def plain_tokenizer():
    """SmolLM2's tokenizer as published: ChatML, no `<image>`, and padding with the end token."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(SMOLLM)


@pytest.fixture(scope="session")
def tokenizer(plain_tokenizer):
    extended = copy.deepcopy(plain_tokenizer)
    extended.add_tokens(["<image>"], special_tokens=True)
    return extended


@pytest.fixture(scope="session")
def qwen_tokenizer(plain_tokenizer):
    extended = copy.deepcopy(plain_tokenizer)
    extended.add_tokens(["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"], special_tokens=True)
    return extended


@pytest.fixture(scope="session")
def clip():
    from transformers import CLIPImageProcessorPil

    return CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})


@pytest.fixture
def write_manifest(tmp_path):
    """Writes records over a default one. The folder holds `red.png`, `green.png` and `blue.png`."""
    for colour in ("red", "green", "blue"):
        Image.new("RGB", (64, 48), colour).save(tmp_path / f"{colour}.png")

    def write(*records, name="train.json"):
        default = {"image": "red.png", "question": "What colour is it?", "answer": "red"}
        (tmp_path / name).write_text(json.dumps([default | record for record in records]))
        return tmp_path / name

    return write
