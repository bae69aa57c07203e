"""The CPU time of a `VQADataset` item against the plain way, and of opening a dataset as it grows.

Run `python benchmarks/vqa.py`. It exits 1 when a target is missed. The two ways take turns, and each figure is the
median of the rounds' ratios, so that other work on the machine matters little.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.cbook
import numpy as np
import torch
from PIL import Image
from transformers import AutoTokenizer, CLIPImageProcessorPil

from corrnb.vqa import IGNORE_INDEX, IMAGE_TOKEN, SYSTEM_PROMPT, VQADataset


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def write_photo(path, size):
    """matplotlib's sample photograph, tiled to `size`, with a sensor's noise so that it weighs what a photo does."""
    with matplotlib.cbook.get_sample_data("grace_hopper.jpg") as file:
        source = np.asarray(Image.open(file).convert("RGB"))
    pixels = np.tile(source, (size[1] // len(source) + 1, size[0] // source.shape[1] + 1, 1))[: size[1], : size[0]]
    noise = np.random.default_rng(0).standard_normal(pixels.shape, dtype=np.float32) * 3
    Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8)).save(path, quality=92)


def write_manifest(path, pictures, more=""):
    records = [
        {
            "image": str(picture),
            "question": f"What is the person in photo {n} wearing?",
            "answer": f"Uniform {n}.{more}",
        }
        for n, picture in enumerate(pictures)
    ]
    path.write_text(json.dumps(records))
    return path


def plain_texts(record, tokenizer):
    """The conversation and its prompt."""
    messages = [
        {"role": "system", "content": SYSTEM_PROMPT},
        {"role": "user", "content": f"{IMAGE_TOKEN}\n{record['question']}"},
        {"role": "assistant", "content": record["answer"]},
    ]
    whole = tokenizer.apply_chat_template(messages, tokenize=False)
    prompt = tokenizer.apply_chat_template(messages[:2], tokenize=False, add_generation_prompt=True)
    return whole, prompt


def plain_item(record, tokenizer, processor):
    """Open, convert, process, tokenize twice and mask the prompt's length."""
    pixels = processor(images=Image.open(record["image"]).convert("RGB"), return_tensors="pt")["pixel_values"][0]
    whole, prompt = plain_texts(record, tokenizer)
    item = {
        name: row[0] for name, row in tokenizer(whole, truncation=True, max_length=256, return_tensors="pt").items()
    }
    labels = item["input_ids"].clone()
    labels[: len(tokenizer(prompt)["input_ids"])] = IGNORE_INDEX
    return item | {"labels": labels, "pixel_values": pixels}


def compare(folder, tokenizer, size, rounds, **options):
    """Plain and our milliseconds an item, their ratio, and the pixels' differences in levels of 255."""
    processor = CLIPImageProcessorPil()
    write_photo(photo := folder / "photo.jpg", size)
    dataset = VQADataset(write_manifest(folder / "items.json", [photo] * rounds), tokenizer, processor, **options)
    plain, ours = plain_item(dataset.samples[0], tokenizer, processor), dataset[0]
    assert all(torch.equal(plain[name], ours[name]) for name in ("input_ids", "attention_mask", "labels"))
    levels = (
        (plain["pixel_values"] - ours["pixel_values"]).abs() * torch.tensor(processor.image_std)[:, None, None] * 255
    )
    pairs = [
        (cpu_seconds(lambda r=record: plain_item(r, tokenizer, processor)), cpu_seconds(lambda n=n: dataset[n]))
        for n, record in enumerate(dataset.samples)
    ]
    ratio = statistics.median(plain / ours for plain, ours in pairs)
    plain_ms, our_ms = (1000 * statistics.median(times) for times in zip(*pairs, strict=True))
    print(
        f"{size[0]} × {size[1]} ({photo.stat().st_size / 1e6:.1f} MB) {options or ''}: plain {plain_ms:.1f} ms, "
        f"ours {our_ms:.1f} ms, {ratio:.2f} times as fast; pixels differ by {levels.mean():.2f} of 255 on average, "
        f"{levels.max():.0f} at most"
    )
    return ratio


def plain_opening(records, tokenizer):
    """The same checks the plain way: each picture's header, and the lengths of each conversation and its prompt."""
    for record in records:
        with Image.open(record["image"]) as picture:
            picture.getexif()
        for text in plain_texts(record, tokenizer):
            tokenizer.encode(text)


def opening(folder, tokenizer, count, alike=True):
    """Our seconds a sample to open `count` samples, and the ratio to the plain way, which is timed on 5,000.

    Each sample has its own text and file. Unless they are `alike`, each also has its own JPEG header, and an answer
    with more bytes than `max_length` has tokens, so that neither shortcut applies.
    """
    Image.new("RGB", (640, 480)).save(folder / "frame.jpg")
    data, pictures = (folder / "frame.jpg").read_bytes(), [folder / f"{n}.jpg" for n in range(count)]
    for n, picture in enumerate(pictures):
        comment = b"" if alike else b"\xff\xfe\x00\x0a%08d" % n
        picture.write_bytes(data[:2] + comment + data[2:])
    manifest = write_manifest(folder / "many.json", pictures, "" if alike else " It has brass buttons." * 12)
    records = json.loads(manifest.read_text())[:5000]
    plain = cpu_seconds(lambda: plain_opening(records, tokenizer)) * count / len(records)
    ours = cpu_seconds(lambda: VQADataset(manifest, tokenizer, CLIPImageProcessorPil()))
    kind = "frames with short answers" if alike else "photos with long answers"
    print(f"Opening {count:,} {kind}: plain {plain:.1f} s, ours {ours:.1f} s, {plain / ours:.1f} times as fast")
    return ours / count, plain / ours


def main():
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.add_tokens([IMAGE_TOKEN], special_tokens=True)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        few, _ = opening(folder, tokenizer, 10_000)
        many, ratio = opening(folder, tokenizer, 100_000)
        opening(folder, tokenizer, 10_000, alike=False)
        targets = {
            "an item costs no more than the plain way": compare(folder, tokenizer, (640, 480), 300) >= 1,
            "a reduced decode is 3 times as fast": compare(folder, tokenizer, (4000, 3000), 15, reduced_decode=True)
            >= 3,
            "opening is linear": 1.5 * few >= many,
            "opening 100,000 frames takes a tenth of the plain way's time": ratio >= 10,
        }
    for target, met in targets.items():
        print(f"{'Met' if met else 'MISSED'}: {target}")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
