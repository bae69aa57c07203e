"""Programs that were written against a released commit keep working. README.md says what `surfaces/` holds."""

from pathlib import Path

import pytest
from released import surface

RELEASES = sorted(Path(__file__).parent.glob("surfaces/*.txt"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_all_that_a_release_offered_is_still_there(release):
    assert surface.broken(release.read_text(encoding="utf-8").splitlines()) == []


def test_losing_a_member_of_a_result_is_noticed(monkeypatch):
    monkeypatch.delitem(surface._fetched("corrnb.probe", "Probe").members, "limits_code")
    then = Path(__file__).with_name("surfaces").joinpath("b33cc2b.txt").read_text(encoding="utf-8").splitlines()
    assert surface.broken(then) == ["corrnb.probe:probe.limits_code is gone"]


@pytest.mark.parametrize(
    "line",
    [
        "corrnb:assemble(dataset)",
        "corrnb.learning:train()",
        "corrnb:open_dataset.episode.colour",
        "corrnb:open_dataset.episodes",
        "corrnb:open_dataset(name, data_root=None, settings=None)",
        "corrnb:open_dataset(dataset, settings=None, data_root=None)",
        "corrnb:open_dataset(dataset='corr_v1', data_root=None, settings=None)",
        "corrnb.vqa:VQACollator(pad_token_id, *, padding_side='left')",
        "corrnb publish",
        "corrnb build --quick",
        "corrnb build --force VALUE",
        "corrnb collect --operator may be nobody",
        "papermill build.ipynb -p force True",
        "setting fps = 30",
    ],
)
def test_each_kind_of_change_is_noticed(line):
    assert surface.broken([line])
