"""A tiny tokenizer and manifest, so that the examples of these notebooks need no download."""

import json
from pathlib import Path

from PIL import Image
from tokenizers import ByteLevelBPETokenizer
from transformers import PreTrainedTokenizerFast

from nbs.example import scratch

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CORPUS = ["system", "user", "assistant", "You are a helpful assistant.", "What colour is it?", "How many cups?"]
CORPUS += ["red", "green", "blue", "It is very very red.", "Is the gripper closed?", "yes", "no", "\n\n"]


def toy_tokenizer() -> PreTrainedTokenizerFast:
    """A real byte-level tokenizer with Qwen2.5's kind of template, and a vocabulary of a few words."""
    words = ByteLevelBPETokenizer()
    special = ["<|im_start|>", "<|im_end|>", "<image>"]
    words.train_from_iterator(CORPUS, min_frequency=1, special_tokens=special, show_progress=False)
    words.save(file := str(scratch() / "tokenizer.json"))
    return PreTrainedTokenizerFast(tokenizer_file=file, eos_token="<|im_end|>", chat_template=CHATML)


def toy_manifest(*records: dict, path: Path | None = None) -> Path:
    """A manifest of these changes to one sample, beside `red.png`, `green.png` and `blue.png`."""
    path = path or scratch() / "train.json"
    for colour in ("red", "green", "blue"):
        Image.new("RGB", (112, 84), colour).save(path.with_name(f"{colour}.png"))
    usual = {"image": "red.png", "question": "What colour is it?", "answer": "red"}
    path.write_text(json.dumps([usual | record for record in records]))
    return path
