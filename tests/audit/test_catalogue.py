"""The catalogue of checks, the functions and the manual say the same."""

import re
from dataclasses import fields

import pytest
from support import ROOT

from corrnb.catalogue import CHECKS
from corrnb.checks.running import function_of
from corrnb.settings.values import Settings

MANUAL = (ROOT / "docs/checks.md").read_text().split("## How well they work")[0]
SOURCE = "".join(path.read_text() for path in (ROOT / "corrnb").rglob("*.py") if path.name != "_modidx.py")
ROWS = {
    code: line
    for line in MANUAL.splitlines()
    if line.startswith("| `")
    for code in re.findall(r"`(\w+)`", line.split("|")[1])
}


def test_the_manual_has_a_row_for_each_check_and_no_other():
    assert sorted(ROWS) == sorted(CHECKS)


@pytest.mark.parametrize("check", CHECKS.values(), ids=CHECKS)
def test_a_check_is_made_and_its_row_gives_each_threshold_with_its_default(check):
    assert re.search(rf'(finding|worst)\(\s*"{check.code}"|"{check.code}": _', SOURCE)
    if check.needs in ("steps", "pictures", "footage"):
        assert function_of(check).__name__ == check.code
    for name, (default, _) in check.thresholds.items():
        assert re.search(rf"(?<![\d.]){default:g}(?![\d.])[^`|]*`{name}`", ROWS[check.code]), name
        assert f"settings.{name}" in SOURCE


def test_every_setting_that_the_source_reads_exists():
    """mypy cannot know, since the thresholds become fields as the catalogue is read."""
    read = set(re.findall(r"(?<![\w`/])(?<!import )(?<!from \.)(?<!from \.\.)settings\.([a-z_]+)\b", SOURCE))
    assert len(read) > 80 and read - {*dir(Settings), *(one.name for one in fields(Settings))} <= {
        "ini",
        "load",
        "values",
    }
