"""The report, in a real browser."""

import json
import shlex
import shutil

import nbformat
import papermill
import pytest
from chromium import CHROMIUM, launch
from conftest import Project
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright
from support import REWIND, set_result, snapshot, write_run

import corrnb
from corrnb.dataset.review import decide
from corrnb.reasons import finding
from corrnb.report import detail
from corrnb.report.kept import renew_report, report_key
from corrnb.report.report import Report
from corrnb.report.verdict import concerns, verdict, worst_first

HOSTILE = "pi05_<img src=x onerror=alert(1)>*b*|$x^$ {{7}}"
CODES = ["seam_jump", "joint_gap", "outlier"]
NOTE = "<script>alert(2)</script> **bold** [a](b)"


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("report"))
    write_run(project.runs, "pi05_clean", seconds=9)
    write_run(project.runs, HOSTILE, **REWIND)
    write_run(project.runs, "pi05_unlogged", **REWIND | {"log": []})
    set_result(write_run(project.runs, "pi05_failed", seconds=4), outcome="<i>dropped</i>")
    write_run(project.runs, "pi05_rejected", seconds=12)
    first = project.build()
    decide(first.dataset, "pi05_rejected", "reject", NOTE)
    demos = shutil.copytree(project.episodes, project.path / "demos")
    return project.build(report=True, check_with=demos, creep_threshold=0.4)


def test_the_page_in_a_browser(reported):
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        page = launch(playwright).new_page()
        requests, dialogs = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", lambda dialog: dialogs.append(dialog.dismiss()))
        page.goto(reported.report.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [reported.report.as_uri()] and not dialogs
        assert page.locator(".note").first.inner_text().startswith("Look before you train.")
        assert page.locator("h2").all_inner_texts() == [
            "Look at these first",
            "All episodes at a glance",
            "Is it getting better?",
            "Where does it fail?",
            "Where the recorded time went",
            "Against the demonstrations",
            "Since the previous build",
            "Your decisions",
            "Runs, worst first",
            "Episodes, worst first",
            "What to do next",
        ]
        assert [title.split("\n")[0] for title in page.locator("h3").all_text_contents()] == [
            "pi05_unlogged",
            HOSTILE,
            "pi05_clean",
        ]
        text = page.locator("main").text_content()
        assert NOTE in text and "outcome=<i>dropped</i>" in text and "creep_threshold" in text and "import " not in text
        assert page.locator("script, i, pre:not(.commands)").count() == 0
        assert page.locator(".sheet img").count() == 3 and page.locator(".sheet .tag.fail").count() == 1
        assert shlex.split(page.locator(".commands").inner_text())[4:6] == ["--reject", HOSTILE]
        assert page.evaluate("[...document.images].every(image => image.alt && image.naturalWidth > 0)")
        first = page.locator("ol li:has(a)").first
        assert first.inner_text().startswith("A rewind is missing from the log (1 run left out): pi05_unlogged")
        assert not any("_" in title for title in page.locator("ol b").all_inner_texts())
        assert page.locator(".finding").first.get_by_alt_text("A rewind is missing").count() == 3
        page.get_by_role("link", name=HOSTILE).first.click()
        run = page.locator(":target")
        assert run.get_by_alt_text("The undone attempt").count() == 4 and run.locator("[alt^='A seam']").count() == 3


def test_the_executed_notebook_the_card_and_the_result_keep_text_as_text(reported):
    notebook = json.loads(reported.report.with_suffix(".ipynb").read_text())
    shown = "".join(
        "".join(out["data"].get("text/html", "")) for cell in notebook["cells"] for out in cell.get("outputs", [])
    )
    assert "image/png" in shown
    for text in (shown, reported._repr_html_(), (reported.path / "README.md").read_text()):
        assert "&lt;img src=x" in text and "<img src=x" not in text


@given(st.lists(st.lists(st.tuples(st.sampled_from(CODES), st.integers(-9, 9), st.booleans()), min_size=1), min_size=1))
def test_the_first_run_to_look_at_is_the_worst(runs):
    index = {}
    for number, found in enumerate(runs):
        findings = [finding(code, "", value=value, fail=fail) for code, value, fail in found]
        used = not any(fail for *_, fail in found)
        reason = "ok" if used else "check:some"
        index[str(number)] = {"run": str(number), "used": used, "reason": reason, "findings": findings}
    assert concerns(index, {})[0].runs[0] == worst_first(index)[0]["run"]


def test_a_good_verdict_mentions_the_runs_that_could_not_be_read(built):
    (write_run(built.runs, "pi05_c") / "recording/states.csv").write_text("ts\n")
    index = built.build(run="pi05_c").index
    del index["pi05_a"]
    assert verdict(index, {})[1] == "Ready to train." and "lacks 1 run that could not be read" in verdict(index, {})[2]


def test_only_changed_episodes_are_drawn_again(built):
    def drawn():
        assert "could not be drawn" not in Report(corrnb.open_dataset("mine"), workers=1).episodes.html
        return {(path.name, path.stat().st_mtime_ns) for path in (built.dataset / "report/.drawn").iterdir()}

    first = drawn()
    assert len(first) == 2 and drawn() == first
    decide(corrnb.open_dataset("mine"), "pi05_b", "cut", start=1, end=2)
    built.build()
    assert len(drawn() & first) == 1 and len(drawn()) == 2


def test_an_unchanged_report_is_renewed_without_a_kernel_and_is_what_a_kernel_would_make(reported, monkeypatch):
    def shown():
        notebook = nbformat.read(reported.report.with_suffix(".ipynb"), 4)
        nbformat.validate(notebook)
        return [
            out.data["text/html"]
            for cell in notebook.cells
            for out in cell.get("outputs", [])[:1]
            if "text/html" in out.data
        ]

    monkeypatch.setattr(papermill, "execute_notebook", None)
    kept = {path: path.read_bytes() for path in reported.report.parent.glob("build.*")}
    project = Project(reported.path.parents[2])
    again = project.build(report=True, check_with=project.path / "demos", creep_threshold=0.4)
    page, sections = again.report.read_text(), shown()
    assert "Nothing has changed." in page
    (again.report.parent / ".charts").unlink()
    fresh = Report(again.dataset, workers=1)
    assert fresh.save().read_text() == page
    names = ("verdict", "sheet", "dataset", "runs", "episodes", "next")
    assert sections == [getattr(fresh, name)._repr_html_() for name in names]

    for spoilt in (page[:-100], page.replace("<h3>", "<!--undrawn--><h3>")):
        again.report.write_text(spoilt)
        assert renew_report(again.dataset) is None
    for path, content in kept.items():
        path.write_bytes(content)


@pytest.mark.parametrize("change", ["decision", "setting", "forced", "outcome", "recording"])
def test_a_report_is_made_again_after_any_change(built, change):
    before = report_key(corrnb.open_dataset("mine"))
    assert report_key(built.build().dataset) == before
    if change == "decision":
        decide(corrnb.open_dataset("mine"), "pi05_a", "cut", start=1, end=2)
    elif change == "recording":
        shutil.rmtree(built.a)
    elif change == "outcome":
        set_result(built.b, policy="another")
        built.build()
    else:
        built.build(force=change == "forced", report_detail=1 if change == "setting" else None)
    assert report_key(corrnb.open_dataset("mine")) != before


def test_the_page_keeps_to_its_size_and_says_so(reported, monkeypatch):
    whole = Report(reported.dataset).episodes.html
    monkeypatch.setattr(detail, "MOST_BYTES", len(whole) - 20_000)
    part = Report(reported.dataset).episodes.html
    assert "shown in full" not in whole and "shown in full" in part and "onerror" in part and "pi05_clean" not in part


def test_an_older_script_s_seams_are_unknown(built):
    meta = built.episodes / "pi05_a/meta.json"
    meta.write_text(meta.read_text().replace('"corrnb_format"', '"other"'))
    shutil.rmtree(built.a)
    assert "Its seams and what it cut are unknown" in " ".join(
        Report(built.build().dataset, workers=1).save().read_text().split()
    )


def test_a_failed_report_costs_no_episode(built):
    before = snapshot(built.episodes)
    (built.dataset / "report").write_text("in the way")
    result = built.build(report=True, force=True)
    assert result.report is None and "episodes are complete" in str(result) and snapshot(built.episodes) == before
    assert result.status == 0 and "corrnb itself failed" not in str(result)  # The file in the way is no error of ours.
