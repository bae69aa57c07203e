"""One JupyterLab and one page serve all of these tests. Each chooses a run of its own and passes alone."""

import base64
import json
import re
import shutil
from contextlib import contextmanager, suppress
from itertools import pairwise
from types import SimpleNamespace
from urllib.parse import urlsplit

import cv2
import numpy as np
import psutil
import pytest
from arms import two_arms
from lab import explorer_page, jupyter_lab, run_all
from lerobot_data import ROWS
from lerobot_faults import with_a_hole
from playwright.sync_api import expect
from support import REWIND, ROOT, barcode, edit, write_run

import corrnb
from corrnb.dataset.review import decide

ODD_NAME = "pi05_<img src=x onerror=window.ran=1> **bold** $x^2$"
SETTINGS = "[corrnb]\nimage_side = 96\nreport = false\n\n[corr_v1]\n# The first table.\ndemo = true  # for now\n"
ODD_NOTE = "<script>window.ran=1</script><b>no</b> [link](x) $y^2$"

# The lowest contrast ratio (as WCAG defines it) of any text in the report with what lies behind it.
CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => channels(colour).slice(0, 3).reduce(
    (sum, value, at) => sum + [0.2126, 0.7152, 0.0722][at] * ((value / 255 + 0.055) / 1.055) ** 2.4, 0.05);
  const behind = (node) => {
    const colour = getComputedStyle(node).backgroundColor;
    return channels(colour)[3] === 0 ? behind(node.parentElement) : colour;
  };
  const hasWords = (node) => [...node.childNodes].some((child) => child.nodeType === 3 && /\\w/.test(child.data));
  return Math.min(...[...document.querySelectorAll(".corrnb *")].filter(hasWords).map((node) => {
    const both = [light(getComputedStyle(node).color), light(behind(node))];
    return Math.max(...both) / Math.min(...both);
  }));
}"""
WHOLLY_SHOWN = "parts => parts.map((part) => part.scrollWidth <= part.clientWidth + 1)"

# Each word of the page that lies on two lines.
BROKEN_WORDS = """(explorer) => {
  const broken = [];
  const texts = document.createTreeWalker(explorer, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const word of texts.currentNode.data.matchAll(/[a-z0-9]+/gi)) {
      const range = document.createRange();
      range.setStart(texts.currentNode, word.index);
      range.setEnd(texts.currentNode, word.index + word[0].length);
      const [box, ...more] = range.getClientRects();
      if (more.some((other) => other.top > box.top + 4)) broken.push(word[0]);
    }
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "settings.ini").write_text(SETTINGS)
    runs = folder / "outputs/runs/pi05_policy"
    write_run(runs, "pi05_rewound", **REWIND, codec="libx264", options={"g": "60"})
    write_run(runs, "pi05_unlogged", **{**REWIND, "log": []})
    write_run(runs, "pi05_plain", seconds=12)
    write_run(runs, ODD_NAME, seconds=11)

    def build():
        return corrnb.build("corr_v1", settings=folder / "settings.ini", data_root=folder / "outputs")

    dataset = build().path
    with jupyter_lab(folder, tmp_path_factory.mktemp("home")) as address, explorer_page(address, 1280, 720) as page:
        yield SimpleNamespace(page=page, ui=page.locator(".cx"), build=build, dataset=dataset, folder=folder)


@pytest.fixture
def lab(served):
    """After each test: nothing has left loopback, and no script of ours has thrown."""
    served.ui.get_by_role("searchbox").fill("")
    yield served
    places = [urlsplit(address) for address in served.page.addresses]
    assert {place.hostname for place in places if place.scheme not in ("blob", "data")} == {"127.0.0.1"}
    assert [error for error in served.page.errors if "blob:" in error] == []


def press(lab, name):
    lab.ui.get_by_role("button", name=name, exact=True).click()


def choose(lab, run, view):
    lab.ui.get_by_role("gridcell", name=run, exact=True).click()
    expect(lab.ui.locator(".cx-caption .cx-name")).to_have_text(run)
    press(lab, view)
    lab.ui.focus()
    lab.page.keyboard.press("Home")


def frame_on_screen(lab):
    """Wait for the picture at the cursor, and give the cursor's step and the barcode in the picture's own pixels."""
    step, canvas = int(lab.ui.get_by_role("slider", name="Step").input_value()), lab.ui.locator(".cx-screen canvas")
    view = "raw" if lab.ui.locator("[aria-pressed=true]").inner_text() == "Raw run" else "episode"
    expect(canvas).to_have_attribute(
        "data-shows", f"{view} {step} {lab.ui.locator('.cx-caption .cx-name').text_content()}"
    )
    return step, barcode_of(canvas)


def barcode_of(canvas):
    data = base64.b64decode(canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2])
    return barcode(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))


def decisions(lab, run):
    return [
        entry for entry in json.loads((lab.dataset / "review.json").read_text())["decisions"] if entry["run"] == run
    ]


@pytest.mark.parametrize("view", ["Episode", "Raw run"])
def test_scrubbing_shows_the_frame_under_the_hand(lab, view):
    choose(lab, "pi05_rewound", view)
    extras = np.load(lab.dataset / "raw_episodes/pi05_rewound/steps.npz")
    frames = extras["source_frame"] if view == "Episode" else np.arange(100) * 1.5
    lab.ui.locator(".cx-area").hover()
    lab.page.mouse.down()
    for share in (0.9, 0.15, 0.62):
        box = lab.ui.locator(".cx-area").bounding_box()
        lab.page.mouse.move(box["x"] + share * box["width"], box["y"] + 40, steps=15)
        step, frame = frame_on_screen(lab)
        assert abs(step + 0.5 - share * len(frames)) < 0.7 and abs(frame - frames[step]) <= 0.5
        cursor = lab.ui.locator(".cx-cursor").bounding_box()
        assert abs(cursor["x"] - box["x"] - share * box["width"]) < box["width"] / len(frames)
    lab.page.mouse.up()


def test_the_keyboard_plays_and_finds_the_seam_and_what_was_undone(lab):
    choose(lab, "pi05_rewound", "Episode")
    cells, keys = lab.page.locator(".jp-Cell").count(), lab.page.keyboard
    keys.press("s")
    assert frame_on_screen(lab)[1] in (76, 77)  # Just after the rewind ended, at 5 s.
    keys.press("ArrowLeft")
    assert frame_on_screen(lab)[1] in (28, 29)  # Just before the undone attempt, at 2 s.
    keys.press("v")
    keys.press("Shift+ArrowRight")
    expect(lab.ui.locator(".cx-position")).to_contain_text("removed: undone")
    for _ in range(6):
        keys.press("Shift+ArrowRight")
    keys.press("Space")
    expect(lab.ui.locator(".cx-position")).to_contain_text("step 99 / 99")
    keys.press("b")  # In a notebook this adds a cell.
    keys.press("ArrowUp")
    expect(lab.ui.locator(".cx-caption .cx-name")).not_to_have_text("pi05_rewound")
    assert lab.page.locator(".jp-Cell").count() == cells


def test_a_rejected_run_is_withdrawn_by_the_next_build_and_its_name_and_note_stay_text(lab):
    choose(lab, ODD_NAME, "Episode")
    lab.ui.get_by_label("Note").press_sequentially(ODD_NOTE)
    press(lab, "Reject run")
    expect(lab.ui.locator(".cx-said")).to_have_text(ODD_NOTE)
    expect(lab.ui.locator(".cx-header")).to_contain_text("Build to apply")
    assert decisions(lab, ODD_NAME) == [{"run": ODD_NAME, "action": "reject", "note": ODD_NOTE}]
    assert lab.ui.locator("img, script, a, strong, mjx-container, .cx-said *").count() == 0
    assert lab.page.evaluate("window.ran") is None

    assert lab.build().status == 0
    assert (lab.dataset / "withdrawn" / ODD_NAME).is_dir() and not (lab.dataset / "raw_episodes" / ODD_NAME).exists()
    lab.page.mouse.move(0, 0)
    lab.ui.locator("h3").hover()  # Coming back to the explorer is enough.
    expect(lab.ui).to_contain_text("Left out: rejected")
    press(lab, "Undo")
    expect(lab.ui.locator(".cx-decision")).to_have_count(0)
    assert lab.build().index[ODD_NAME]["used"]


def test_a_left_out_run_leads_to_its_finding_and_can_be_accepted(lab):
    choose(lab, "pi05_unlogged", "Raw run")
    press(lab, "Finding")
    assert frame_on_screen(lab) == (40, 60)
    press(lab, "Accept run")
    expect(lab.ui.locator(".cx-decision")).to_contain_text("accept despite rewind_unlogged")
    assert lab.build().index["pi05_unlogged"]["used"]


def test_thresholds_and_a_cut_show_what_the_build_will_keep(lab):
    choose(lab, "pi05_plain", "Episode")
    lab.ui.get_by_label("creep_threshold").fill("3")
    expect(lab.ui.locator(".cx-trial tr").last).to_have_text(re.compile(r"Steps kept12\d\d\d−\d\d"))
    expect(lab.ui.locator(".cx-keep pre")).to_have_text("creep_threshold = 3.0")
    press(lab, "Reset")
    expect(lab.ui.locator(".cx-trial table")).to_have_count(0)
    lab.ui.focus()
    for key in ("Shift+ArrowRight", "i", "Shift+ArrowRight", "o"):
        lab.page.keyboard.press(key)
    expect(lab.ui.locator(".cx-outcome")).to_contain_text("Leaves a jump of")
    expect(lab.ui.locator(".cx-outcome canvas")).to_have_count(2)
    promised = int(re.search(r"→ (\d+)", lab.ui.locator(".cx-outcome").inner_text())[1])
    press(lab, "Cut")
    expect(lab.ui.locator(".cx-decision")).to_contain_text("cut 1.0 to 2.0 s")
    assert lab.build().index["pi05_plain"]["steps"] == promised < 120


def test_the_dark_theme_has_light_text_on_a_dark_ground(lab):
    lab.page.emulate_media(color_scheme="dark")
    expect(lab.page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
    expect(lab.ui.get_by_label("Note")).to_have_css("color", "rgb(255, 255, 255)")
    expect(lab.ui.get_by_label("Note")).to_have_css("background-color", re.compile(r"rgb\(\d\d?, \d\d?, \d\d?\)"))


def test_thousands_of_runs_sort_and_filter_with_few_rows_in_the_page(lab):
    path = lab.dataset / "index.json"
    original, names = path.read_text(), lab.ui.locator(".cx-rows .cx-name")
    more = {f"pi05_{n}": {"used": True, "steps": 1000 + n * 7 % 5000} for n in range(5000)}
    path.write_text(json.dumps(json.loads(original) | more))
    try:
        press(lab, "Reload")
        expect(lab.ui.locator(".cx-list")).to_contain_text("5,004 runs")
        lab.ui.get_by_title("Sort by steps").click()
        expect(names.first).to_have_text(max(more, key=lambda name: more[name]["steps"]))
        lab.ui.get_by_title("Sort by run").click()
        lab.ui.get_by_role("grid").evaluate("list => list.scrollTop = list.scrollHeight")
        expect(names.last).to_have_text("pi05_unlogged")
        assert names.count() <= 50
        lab.ui.get_by_role("searchbox").fill("4321")
        expect(names).to_have_text(["pi05_4321"])
        names.click()
        expect(lab.ui.locator(".cx-screen")).to_contain_text("no episode or recording")
    finally:
        path.write_text(original)
        press(lab, "Reload")
        expect(lab.ui.locator(".cx-list")).to_contain_text(" of 4 runs")


def total_tried(lab):
    press(lab, "All episodes")
    return int(lab.ui.locator(".cx-totals tr").last.locator("td").nth(2).inner_text())


def build_by_button(lab):
    press(lab, "Build")
    expect(lab.ui.get_by_role("progressbar")).to_be_visible()
    expect(lab.ui.locator(".cx-building")).to_contain_text("The build is done.")
    return corrnb.open_dataset(lab.dataset).index


def test_trying_deciding_saving_and_building_need_no_terminal(lab):
    choose(lab, "pi05_rewound", "Episode")
    lab.ui.get_by_label("creep_threshold").fill("3")
    before_the_cut = total_tried(lab)
    lab.ui.get_by_label("Cut start").fill("9")
    lab.ui.get_by_label("Cut end").fill("999999")
    press(lab, "Cut")
    expect(lab.ui.locator(".cx-decision")).to_contain_text("cut 9.0 s to the end")
    expect(lab.ui.locator(".cx-totals table")).to_have_count(0)
    choose(lab, ODD_NAME, "Episode")
    press(lab, "Reject run")
    expect(lab.ui.locator(".cx-decision")).to_contain_text("reject")
    promised = total_tried(lab)
    press(lab, "Save to settings.ini")
    expect(lab.ui.locator(".cx-keep")).to_have_text("Saved to settings.ini.")
    assert (lab.folder / "settings.ini").read_text() == SETTINGS + "creep_threshold = 3.0\n"

    assert sum(row.get("steps", 0) for row in build_by_button(lab).values()) == promised < before_the_cut
    expect(lab.ui.locator(".cx-header")).to_contain_text(f"{promised} steps")
    expect(lab.ui.locator(".cx-notices")).not_to_contain_text("interrupted")

    (lab.folder / "settings.ini").write_text(SETTINGS)
    press(lab, "Undo")
    expect(lab.ui.get_by_label("creep_threshold")).to_have_value("0.3")
    choose(lab, "pi05_rewound", "Episode")
    press(lab, "Undo")
    expect(lab.ui.locator(".cx-decision")).to_have_count(0)
    assert build_by_button(lab)[ODD_NAME]["used"]


@contextmanager
def paused_build(lab):
    """Press Build, and hold its process still."""
    press(lab, "Build")
    expect(lab.ui.get_by_role("progressbar")).to_be_visible()
    (build, *_) = (one for one in psutil.Process().children(recursive=True) if is_a_build(one))
    build.suspend()
    try:
        yield
    finally:
        build.resume()


def is_a_build(process):
    with suppress(psutil.Error):
        return "--dataset=corr_v1" in process.cmdline()


def test_a_reload_finds_the_build_and_reset_reaches_the_file_after_it(lab):
    choose(lab, "pi05_plain", "Episode")
    lab.ui.get_by_label("creep_threshold").fill("2")
    row = lab.ui.locator(".cx-origins tr", has_text="creep_threshold").locator("td")
    expect(row).to_have_text(["creep_threshold", "2.0was 0.3", "tried"])
    with paused_build(lab):
        lab.ui.evaluate("explorer => explorer.classList.add('old')")
        run_all(lab.page)
        expect(lab.page.locator(".cx:not(.old)").get_by_role("progressbar")).to_be_visible()
        expect(lab.ui.get_by_role("button", name="Build", exact=True)).to_be_disabled()
        expect(lab.ui.locator(".cx-notices")).not_to_contain_text("interrupted")
    expect(lab.ui.locator(".cx-building")).to_contain_text("The build is done.")
    expect(row).to_have_text(["creep_threshold", "0.3was 2.0", "default"])
    expect(lab.ui.locator(".cx-header")).to_contain_text("Build changes creep_threshold")
    try:
        (lab.folder / "settings.ini").write_text(SETTINGS + "creep_threshold = 1\n")
        press(lab, "Reload")
        expect(row).to_have_text(["creep_threshold", "1.0was 2.0", "settings.ini"])
        lab.ui.get_by_label("creep_threshold").fill("2")
        press(lab, "Reset")
        expect(lab.ui.get_by_label("creep_threshold")).to_have_value("1")
    finally:
        (lab.folder / "settings.ini").write_text(SETTINGS)
        lab.build()
        press(lab, "Reload")
        expect(row).to_have_count(0)


@pytest.mark.parametrize("pause", [0, 300])
def test_a_double_click_undoes_one_decision(lab, pause):
    choose(lab, "pi05_rewound", "Episode")
    for start in (7, 9):
        decide(corrnb.open_dataset(lab.dataset), "pi05_rewound", "cut", start=start, end=start + 0.5)
    press(lab, "Reload")
    expect(lab.ui.locator(".cx-decision")).to_have_count(2)
    lab.ui.get_by_role("button", name="Undo").first.hover()
    for count in (1, 2):
        lab.page.mouse.down(click_count=count)
        lab.page.mouse.up(click_count=count)
        lab.page.wait_for_timeout(pause)
    press(lab, "All episodes")  # The kernel answers in order, so by this answer it has seen both clicks.
    expect(lab.ui.locator(".cx-decision b")).to_have_text(["cut 9.0 to 9.5 s"])
    expect(lab.ui.locator(".cx-decide [role=alert]")).to_be_empty()
    assert len(decisions(lab, "pi05_rewound")) == 1
    press(lab, "Undo")
    expect(lab.ui.locator(".cx-decision")).to_have_count(0)


def test_a_build_that_cannot_be_done_says_why(lab):
    (lab.folder / "settings.ini").write_text(SETTINGS + "runs_root = unplugged\n")
    try:
        press(lab, "Build")
        expect(lab.ui.locator(".cx-building .cx-said")).to_contain_text("Plug in the drive")
    finally:
        (lab.folder / "settings.ini").write_text(SETTINGS)


def test_a_finding_is_on_the_plot_with_its_pictures_until_and_after_it_is_accepted(lab):
    choose(lab, "pi05_rewound", "Episode")
    finding = lab.ui.locator(".cx-finding")
    expect(finding).to_contain_text("The scene changes across a seam")
    expect(finding.locator("canvas")).to_have_count(2)
    before, after = map(barcode_of, finding.locator("canvas").all())
    assert before in (28, 29) and after in (76, 77)
    flag, seam = (lab.ui.locator(f".cx-area .cx-{name}").bounding_box()["x"] for name in ("flag", "seam"))
    assert abs(flag - seam) < 10
    press(lab, "Accept run")
    expect(finding).to_contain_text("seam_scene: accepted")
    expect(lab.ui.get_by_role("button", name="Accept run")).to_be_disabled()
    expect(lab.ui.locator(".cx-decide")).to_contain_text("Its findings are accepted.")
    press(lab, "Undo")
    expect(finding).to_contain_text("seam_scene: warn")


def test_reload_finds_a_recording_that_came_back(lab):
    run = lab.folder / "outputs/runs/pi05_policy/pi05_plain"
    choose(lab, "pi05_rewound", "Episode")
    away = run.rename(lab.folder / "away")
    try:
        choose(lab, "pi05_plain", "Raw run")
        expect(lab.ui.locator(".cx-screen")).to_contain_text("cannot be shown")
        assert lab.ui.inner_text().count("is not at") == 1
    finally:
        away.rename(run)
    press(lab, "Reload")
    assert frame_on_screen(lab) == (0, 0)


@pytest.fixture
def other(lab, tmp_path):
    """Options with which a test builds another corr_v1 in place of the usual one."""
    usual = lab.dataset.rename(tmp_path / "usual")
    yield {"dataset": "corr_v1", "settings": lab.folder / "settings.ini"}
    shutil.rmtree(lab.dataset)
    usual.rename(lab.dataset)
    press(lab, "Reload")
    expect(lab.ui.locator(".cx-list")).to_contain_text("4 runs")


def test_a_source_in_the_browser(lab, other, tmp_path):
    corrnb.check(two_arms(tmp_path / "theirs"), drop=[0], **other)
    press(lab, "Reload")
    choose(lab, "episode_000001", "Episode")
    ui = lab.ui
    expect(ui.locator(".cx-band .cx-filled")).to_have_count(2)
    ui.get_by_text("What was inferred").click()
    expect(ui.get_by_text("Cameras: top, wrist (on the robot).")).to_be_visible()
    ui.focus()
    lab.page.keyboard.press("c")
    expect(ui.locator(".cx-screen canvas")).to_have_attribute("data-camera", "wrist")
    expect(ui.get_by_role("combobox", name="Camera", exact=True)).to_have_value("wrist")
    expect(ui.get_by_label("creep_threshold")).to_be_hidden()
    ui.get_by_label("trim", exact=True).select_option("none")
    expect(ui.locator(".cx-trial tr").last.locator("td").nth(2)).to_have_text(str(ROWS))
    choose(lab, "episode_000000", "Raw run")
    expect(ui.get_by_label("Findings", exact=True)).to_contain_text("That held for the last build alone")
    assert "You rejected" not in ui.inner_text()
    lab.page.screenshot(path=tmp_path / "source.png")


def test_the_sheet_leads_to_a_run_whose_advised_cut_takes_one_click(lab, other, tmp_path):
    corrnb.check(with_a_hole(tmp_path / "theirs"), **other)
    press(lab, "Reload")
    ui = lab.ui
    expect(ui.locator(".cx-list")).to_contain_text("2 runs")
    choose(lab, "episode_000000", "Episode")
    expect(ui.locator(".cx-area .cx-told")).to_have_count(5)
    lab.page.keyboard.press("g")
    expect(ui.locator(".cx-sheet canvas")).to_have_count(2)
    ui.locator(".cx-sheet button").last.click()
    advised = ui.locator(".cx-finding").get_by_role("button", name=re.compile("^Cut "))
    advised.dblclick()
    expect(ui.locator(".cx-decision")).to_contain_text("not_finite")
    expect(advised).to_be_disabled()
    lab.page.screenshot(path=tmp_path / "sheet.png")
    press(lab, "Sheet")
    assert len(decisions(lab, "episode_000001")) == 1 and corrnb.build(**other).totals["episodes"] == 2


def test_the_explorer_opens_on_the_worst_run_and_shows_what_deciding_needs(lab, other, tmp_path):
    long = "pi05_2026-12-25_red_block_into_the_box_with_the_new_gripper_fingers"
    write_run(tmp_path / long, f"{long}_take_01", seconds=9)
    write_run(tmp_path / long, f"{long}_take_02", **REWIND | {"log": []})
    write_run(tmp_path / long, "pi05_other", seconds=11)
    corrnb.build(runs_root=tmp_path / long, checks="warn", **other)
    page = lab.page
    run_all(page)
    expect(lab.ui.locator(".cx-changes")).to_have_text("Build changes checks")
    lab.ui.evaluate("explorer => explorer.scrollIntoView()")
    page.screenshot(path=tmp_path / "explorer.png")
    expect(page.locator(".cx-rows .cx-row").first).to_have_attribute("aria-selected", "true")
    endings = page.locator(".cx-rows .cx-name > :last-child")
    assert sorted(endings.all_inner_texts()) == ["01", "02", "other"] and all(endings.evaluate_all(WHOLLY_SHOWN))
    for part in (".cx-screen", ".cx-area", ".cx-decide .cx-outcome"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert lab.ui.evaluate(BROKEN_WORDS) == []
    for _ in range(3):
        labels = page.locator(".cx-tick").evaluate_all("all => all.map((one) => one.getBoundingClientRect())")
        assert len(labels) > 1 and all(after["left"] - before["right"] > 12 for before, after in pairwise(labels))
        press(lab, "+")
    lab.ui.locator(".cx-origins").scroll_into_view_if_needed()
    page.screenshot(path=tmp_path / "origins.png")


def test_run_all_builds_the_demo_in_a_fresh_clone_and_is_legible_in_both_themes(lab, tmp_path):
    page = lab.page
    (clone := lab.folder / "clone").mkdir()
    for name in ("settings.ini", "nbs/build.ipynb"):
        shutil.copy(ROOT / name, clone)
    edit(clone / "settings.ini", "[corrnb]\n", "[corrnb]\nimage_side = 160\nreport_detail = 4\n")
    page.locator("[data-command='filebrowser:refresh']").click()
    for name in ("clone", "build.ipynb"):
        page.locator(".jp-DirListing-item", has_text=name).dblclick()
    expect(page.locator("#jp-main-statusbar")).to_contain_text("build.ipynb")
    try:
        run_all(page)
        expect(page.locator(".corrnb .run").first).to_be_attached()
        expect(page.locator(".corrnb").first).to_contain_text("10 simulated episodes from 12 runs")
        page.locator(".corrnb details").evaluate_all("all => all.forEach((one) => (one.open = true))")
        for scheme, light in (("dark", "false"), ("light", "true")):
            page.emulate_media(color_scheme=scheme)
            expect(page.locator("body")).to_have_attribute("data-jp-theme-light", light)
            expect(page.locator("#jupyterlab-splash")).to_have_count(0)
            assert page.evaluate(CONTRAST) >= 4.5
            assert all(page.locator(".corrnb, .jp-RenderedHTML:has(.corrnb)").evaluate_all(WHOLLY_SHOWN))
            assert page.locator(".corrnb .runs").evaluate(BROKEN_WORDS) == []
            page.locator(".corrnb .runs").evaluate("table => table.scrollIntoView()")
            page.screenshot(path=tmp_path / f"{scheme}.png")
    finally:
        page.get_by_role("tab", name="explore.ipynb").click()
