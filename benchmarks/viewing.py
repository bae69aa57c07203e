"""How long one waits to look at data: an unchanged report, dragging through a raw run, and opening VQA samples.

Run `python benchmarks/viewing.py`, or name some of the cases `report`, `drag` and `vqa`. Each is a ratio of two things
that are measured in the same run. The recordings are simulated.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from explorer import DRAG, explorer_page, jupyter_lab, long_run, plain_seeks
from PIL import Image
from recordings import SIZES, write_runs, write_video
from timing import heading, target

ROOT = Path(__file__).resolve().parents[1]
RELEASED = "b33cc2b"
OPEN = """
import sys, time
from transformers import AutoTokenizer, CLIPImageProcessorPil
import corrnb
from corrnb.vqa import IMAGE_TOKEN, VQADataset

assert corrnb.__file__.startswith(sys.argv[2])
tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
tokenizer.add_tokens([IMAGE_TOKEN], special_tokens=True)
processor = CLIPImageProcessorPil()
wall, cpu = time.perf_counter(), time.process_time()
assert len(VQADataset(sys.argv[1], tokenizer, processor)) == 100_000
print(time.perf_counter() - wall, time.process_time() - cpu)
"""


def report(folder):
    """The wall time that the report adds to `corrnb build` when no run has changed, at first and from then on."""
    write_video(folder / "run.mp4", SIZES["480p"], "MPEG-4")
    runs = write_runs(folder / "runs", folder / "run.mp4", 50)

    def build(*more):
        words = ["build", "--dataset", "fifty", "--data-root", folder, "--runs-root", runs, *more]
        began = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("corrnb"), *words], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began

    build("--no-report")
    first = build()
    page = folder / "datasets/fifty/report/build.html"
    assert page.read_text().count('<section class="run"') == 50
    with_report, without = map(
        statistics.median, zip(*[(build(), build("--no-report")) for _ in range(3)], strict=True)
    )
    first -= without
    again = with_report - without
    measured = f"{again / first:.0%} ({again:.1f} s against {first:.1f} s)"
    target("The report with nothing changed, 50 runs", "under 25% of the first", measured, again < first / 4)


def until_idle():
    """Wait until the processes that this one started have used under a tenth of a core for a second, or two minutes."""
    before, used = -1, 0
    deadline = time.monotonic() + 120
    while used - before > 0.1 and time.monotonic() < deadline:
        time.sleep(1)
        before, used = used, sum(sum(one.cpu_times()[:2]) for one in psutil.Process().children(recursive=True))


def drag(folder):
    """Different frames that are painted while the slider crosses a run of 1080p H.264 in five seconds."""
    for minutes in (1, 10):
        shutil.rmtree(folder / "outputs", ignore_errors=True)
        steps = list(range(minutes, 599 * minutes, 2 * minutes))
        plain = 1000 / statistics.mean(plain_seeks(long_run(folder, "H.264", minutes), steps[17::61]))
        (home := folder / f"home{minutes}").mkdir()
        with jupyter_lab(folder, home) as address, explorer_page(address) as page:
            for when in ("at once", "after reading ahead")[: 2 if minutes == 1 else 1]:
                if when != "at once":
                    until_idle()
                ours = len({frame for milliseconds, frame in page.evaluate(DRAG, steps) if milliseconds < 5000}) / 5
                measured = f"{ours:.0f} a second, {ours / plain:.0f}× the {plain:.1f} of decoding up to each frame"
                case = f"Dragging through a raw 1080p run of {minutes} min, {when}"
                target(case, "20 pictures a second", measured, ours >= 20)


def vqa(folder):
    """`VQADataset` on 100,000 samples, each with its own text and its own 640 × 480 JPEG file."""
    (released := folder / RELEASED).mkdir()
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASED], check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", released], input=archive, check=True)
    Image.new("RGB", (640, 480)).save(folder / "frame.jpg")
    jpeg = (folder / "frame.jpg").read_bytes()
    records = []
    for number in range(100_000):
        (folder / f"{number}.jpg").write_bytes(jpeg)
        question = f"What is the person in photo {number} wearing?"
        records.append({"image": str(folder / f"{number}.jpg"), "question": question, "answer": f"Uniform {number}."})
    (folder / "many.json").write_text(json.dumps(records))

    def opening(tree):
        words = [sys.executable, "-c", OPEN, folder / "many.json", tree]
        environment = os.environ | {"PYTHONPATH": str(tree), "TQDM_DISABLE": "1"}
        done = subprocess.run(words, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE, text=True)
        return map(float, done.stdout.split()[-2:])

    (then, then_cpu), (now, now_cpu) = opening(released), opening(ROOT)
    measured = f"{now / then:.1%} ({now:.1f} s against {then:.1f} s; {now_cpu / then_cpu:.1%} of its CPU time)"
    target("Opening 100,000 VQA samples", f"10% of {RELEASED}'s time", measured, now <= then / 10)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (report, drag, vqa)}
    heading("Case", "Target", "Measured", "")
    for name in sys.argv[1:] or cases:
        with TemporaryDirectory() as scratch:
            cases[name](Path(scratch))
