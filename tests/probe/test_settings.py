"""Limits that take effect, and budgets that hold when the user applies them."""

import random

import pytest
from PIL import Image

from corrnb.errors import Refusal
from corrnb.models.processors import find_config
from corrnb.probe import probe
from corrnb.probe.runner import plan_budget, start, try_ways


def run_code(code, model, size):
    """What a user gets who pastes `code`."""
    from transformers import AutoImageProcessor

    names = {"AutoImageProcessor": AutoImageProcessor, "model": model, "images": [Image.new("RGB", size)]}
    names["processor"] = AutoImageProcessor.from_pretrained(model)
    if code.startswith("processor("):
        return eval(code, names)
    exec(f"processor = {code}" if code.startswith("Auto") else code, names)
    return names["processor"](names["images"])


def qwen_tokens(code, model, size):
    return len(run_code(code, model, size)["pixel_values"]) // 4


@pytest.fixture
def deaf(models, monkeypatch):
    """Make the real class drop `min_pixels` and `max_pixels`, as some versions do."""
    kind = type(find_config(models / "qwen3").load())

    def without_limits(method):
        return lambda self, *args, min_pixels=None, max_pixels=None, **options: method(self, *args, **options)

    for name in ("__init__", "_standardize_kwargs"):
        monkeypatch.setattr(kind, name, without_limits(getattr(kind, name)))
    return kind


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["qwen3", "qwen2"])
def test_each_verdict_is_what_its_code_does(models, name):
    config = find_config(models / name)
    runner = start(config)
    for trial in try_ways(config, runner, runner.family):
        size = trial.result.source
        shrinks = qwen_tokens(trial.code, models / name, size) < runner.run(size).tokens
        assert trial.effect == ("works" if shrinks else "ignored")


def test_an_ignored_way_is_reported_and_avoided(models, deaf):
    result = probe(models / "qwen3", sizes="1920x1080", max_pixels=300 * 32 * 32)
    assert {trial.way.name for trial in result.trials if trial.effect == "ignored"} == {
        f"max_pixels {where}" for where in ("at load", "as an attribute", "per call")
    }
    assert result.images[0].tokens == qwen_tokens(result.limits_code, models / "qwen3", (1920, 1080)) == 276


def test_no_working_way_is_a_refusal(models, deaf, monkeypatch):
    resize = deaf.resize
    fixed = find_config(models / "qwen3").load().size
    monkeypatch.setattr(deaf, "resize", lambda self, *args, size, **options: resize(self, *args, size=fixed, **options))
    with pytest.raises(Refusal, match="No way of setting max_pixels"):
        probe(models / "qwen3", max_pixels=100_000)


def test_limits_reach_the_pictures_and_the_bounds(models):
    result = probe(models / "qwen3", sizes="64x64", min_pixels=1024, max_pixels=262144)
    assert [found.resized for found in result.images + result.bounds] == [(64, 64), (640, 384), (128, 64)]
    assert result.attributes["size"]["longest_edge"] == 4096**2
    assert not result.notes
    assert "enlarged past max_pixels" in probe(models / "qwen3", max_pixels=50176).notes[0]


@pytest.mark.parametrize("tokens", [1, 30, 64, 70, 256])
def test_a_qwen_budget_holds_for_every_picture(models, tokens):
    rng, config = random.Random(tokens), find_config(models / "qwen3")
    sizes = [
        (128, 64),
        (25, 5000),
        (1, 1),
        (10, 1000),
        *((rng.randint(9, 900), rng.randint(9, 900)) for _ in range(20)),
    ]
    runner = start(config)
    budget = plan_budget(config, runner, try_ways(config, runner, runner.family), sizes, tokens)
    assert budget.met and (budget.sizes, budget.sizes_run) == (24, 16)
    assert tokens * 0.9 <= budget.most_tokens == max(qwen_tokens(budget.code, models / "qwen3", size) for size in sizes)
    assert budget.most_tokens <= tokens


@pytest.mark.parametrize(("tokens", "most"), [(5000, 832), (831, 640), (400, 320), (64, 64)])
def test_a_tile_budget_holds(models, tokens, most):
    config = find_config(models / "tiles")
    budget = plan_budget(config, start(config), [], [(640, 480)], tokens)
    assert budget.met
    assert (
        budget.most_tokens == most == 64 * len(run_code(budget.code, models / "tiles", (640, 480))["pixel_values"][0])
    )


def test_a_fixed_cost_is_met_or_not(models):
    config = find_config(models / "llava")
    assert [plan_budget(config, start(config), [], [(64, 48)], tokens).met for tokens in (255, 256)] == [False, True]


def test_pre_resize(models):
    text = " ".join(repr(probe(models / "qwen3", sizes=["1280x720", "896x672"], max_pixels=2**20)).split())
    assert "1280 × 720 1280 × 704, 880 tokens 1288 × 728 1280 × 736, 920 tokens" in text
    assert "1 of 2 pictures twice and change the tokens of 1" in text
