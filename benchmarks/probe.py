"""Probe a folder of 10,000 simulated pictures, against decoding and processing each one.

python benchmarks/probe.py MODEL_ID_OR_FOLDER
"""

import argparse
import io
import random
import tempfile
import time
from pathlib import Path

from PIL import Image

from corrnb.probe import probe
from corrnb.probe.pictures import chart

PICTURES, SIZES, SAMPLE = 10_000, 500, 200


def write_pictures(folder: Path) -> list[Path]:
    rng, files = random.Random(0), []
    for _ in range(SIZES):
        buffer = io.BytesIO()
        chart((rng.randint(200, 1280), rng.randint(200, 960))).save(buffer, "JPEG", quality=20)
        files.append(buffer.getvalue())
    paths = [folder / f"{number:05}.jpg" for number in range(PICTURES)]
    for number, path in enumerate(paths):
        path.write_bytes(files[number % SIZES])
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    model = parser.parse_args().model
    processor = probe(model).runner.processor  # Also takes the import of transformers out of the timing.
    with tempfile.TemporaryDirectory() as folder:
        paths = write_pictures(Path(folder))
        start = time.perf_counter()
        summary = probe(model, folder).to_dict()["summary"]
        ours = time.perf_counter() - start
        start = time.perf_counter()
        for path in paths[:SAMPLE]:
            with Image.open(path) as picture:
                processor(picture)
        plain = (time.perf_counter() - start) * PICTURES / SAMPLE
    print(f"probe: {ours:.1f} s for {summary['pictures']:,} pictures of {summary['sizes']} sizes")
    print(f"each picture through the processor: {plain:.0f} s (scaled from {SAMPLE}); ratio {plain / ours:.0f}")


if __name__ == "__main__":
    main()
