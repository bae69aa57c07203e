"""The two notebooks in JupyterLab on a small screen, with its file browser open."""

import shutil

from lab import explorer_page, jupyter_lab
from playwright.sync_api import expect
from support import REWIND, ROOT, write_run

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


def test_run_all_builds_the_demo_in_a_fresh_clone_and_is_legible_in_both_themes(tmp_path, tmp_path_factory):
    shutil.copy(ROOT / "settings.ini", tmp_path)
    with (
        jupyter_lab(tmp_path, tmp_path_factory.mktemp("home"), "build.ipynb") as address,
        explorer_page(address, 1280, 720, ready=".corrnb .run") as page,
    ):
        expect(page.locator(".corrnb").first).to_contain_text("10 simulated episodes from 12 runs")
        page.locator(".corrnb details").evaluate_all("all => all.forEach((one) => (one.open = true))")
        for scheme, light in (("light", "true"), ("dark", "false")):
            page.emulate_media(color_scheme=scheme)
            expect(page.locator("body")).to_have_attribute("data-jp-theme-light", light)
            expect(page.locator("#jupyterlab-splash")).to_have_count(0)
            assert page.evaluate(CONTRAST) >= 4.5
            assert all(page.locator(".corrnb, .jp-RenderedHTML:has(.corrnb)").evaluate_all(WHOLLY_SHOWN))
            page.locator(".corrnb .runs").evaluate("table => table.scrollIntoView()")
            page.screenshot(path=tmp_path / f"{scheme}.png")


def test_the_explorer_opens_on_the_worst_run_and_shows_what_deciding_needs(project, tmp_path_factory):
    long = "pi05_2026-12-25_red_block_into_the_box_with_the_new_gripper_fingers"
    write_run(project.runs, f"{long}_take_01", seconds=9)
    write_run(project.runs, f"{long}_take_02", **REWIND | {"log": []})
    write_run(project.runs, "pi05_other", seconds=11)
    project.build().path.rename(project.dataset.with_name("corr_v1"))
    with (
        jupyter_lab(project.path, tmp_path_factory.mktemp("home")) as address,
        explorer_page(address, 1280, 720) as page,
    ):
        page.locator(".cx").evaluate("explorer => explorer.scrollIntoView()")
        page.screenshot(path=project.path / "explorer.png")
        expect(page.locator(".cx-rows .cx-row").first).to_have_attribute("aria-selected", "true")
        endings = page.locator(".cx-rows .cx-name > :last-child")
        assert sorted(endings.all_inner_texts()) == ["01", "02", "other"] and all(endings.evaluate_all(WHOLLY_SHOWN))
        for part in (".cx-screen", ".cx-area", ".cx-decide .cx-outcome"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
