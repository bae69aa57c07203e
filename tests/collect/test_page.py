"""The operator's page in a real browser, driving the simulated arm."""

import os
from contextlib import ExitStack

import pytest
from chromium import CHROMIUM, launch
from playwright.sync_api import expect, sync_playwright
from stand_ins import PATIENCE, collecting, outcomes

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
TASK = "<b>積み木</b>を箱に入れる"
GAMEPAD = """
window.pad = null;
navigator.getGamepads = () => [window.pad];
window.hold = (axes, button) => {
  window.pad = { axes, buttons: Array.from({ length: 16 }, (_, at) => ({ pressed: at === button })) };
};
"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as driver:
        yield launch(driver)


class Sitting:
    def __init__(self, stack, browser, folder, *words):
        self.process, self.address = stack.enter_context(collecting(folder, "--robot", "sim", *words))
        self.context = stack.enter_context(browser.new_context(viewport={"width": 1280, "height": 720}))
        self.page = self.context.new_page()
        self.page.add_init_script(GAMEPAD)
        self.page.goto(self.address)
        expect(self.page.locator("img")).to_have_count(2)

    def shows(self, part, text):
        expect(self.page.locator(part).first).to_contain_text(text)

    def press(self, key, part, text):
        self.page.keyboard.press(key)
        self.shows(part, text)

    def angles(self):
        return [float(column.split()[1]) for column in self.page.inner_text("#state").split(" · ")]

    def until(self, condition):
        for _ in range(PATIENCE * 20):
            if condition(self.angles()):
                return
            self.page.wait_for_timeout(50)
        raise AssertionError(self.angles())

    def fits(self, name):
        if folder := os.environ.get("CORRNB_SCREENSHOTS"):
            self.page.screenshot(path=f"{folder}/{name}.png")
        size = self.page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]")
        return size == [1280, 720]


@pytest.fixture
def sit(browser, tmp_path):
    with ExitStack() as stack:
        yield lambda *words: Sitting(stack, browser, tmp_path, *words)


def test_a_person_rewinds_corrects_and_changes_their_mind(sit, tmp_path):
    one = sit("--segment", "60", "--task", TASK, "--stand-still")  # So it plays the end of each chunk, where it grasps.
    one.shows("#task", TASK)
    one.shows("#policy", "simulated-flawed")
    one.page.keyboard.press("Enter")
    one.until(lambda angles: angles[6] > 0.5)
    one.press("b", "figcaption", "% differs")
    assert one.fits("rewound")
    one.press("v", "figcaption", "nothing differs")
    one.press("c", "#keys", "shoulder")
    assert one.fits("correcting")
    one.press("Shift+Q", "#state", "j0 0.5")
    one.press("y", "#message", "End this run as a success?")  # A slip between t and u.
    one.press("Backspace", "#keys", "go on")
    one.press("n", "#message", "as a failure?")
    one.press("Enter", "#runs", "You marked it as a failure")
    one.shows("#tally", "0 good of 1")
    one.press("y", "#runs", "A build will leave it out")  # It is far too short.
    assert outcomes(tmp_path / "outputs/runs/sim") == ["success"]
    one.press("r", "figcaption", "nothing differs")
    one.shows("#tally", "0 good of 0")
    assert one.fits("redo")
    one.press("Enter", "#run", "pi05_sim_0002")
    one.press("Escape", "#mode", "The session has ended")
    one.shows("#runs", "pi05_sim_0002")
    assert one.process.wait(PATIENCE) == 0 and outcomes(tmp_path / "outputs/runs/sim") == ["discarded", "stopped"]


def test_any_keyboard_or_a_gamepad_steers_and_every_stop_says_why(sit, tmp_path):
    one = sit("--policy", "none", "--runs", "1")
    page = one.page
    one.press("c", "#keys", "fingertips")
    for key in ("й", "Process"):  # The place of Q, on a Russian keyboard and under an input method.
        page.evaluate("key => dispatchEvent(new KeyboardEvent('keydown', { key, code: 'KeyQ' }))", key)
    one.shows("#state", "j0 4.0")
    one.shows("#keys", "й")
    page.keyboard.down("ArrowLeft")
    one.until(lambda angles: angles[0] < -5)
    page.keyboard.up("ArrowLeft")
    page.evaluate("hold([1, 0, 0, 0], 0)")
    one.until(lambda angles: angles[0] > 5 and angles[6] > 0.9)
    one.shows("#keys", "Left stick")
    assert one.fits("gamepad")
    page.evaluate("hold([0, 0, 0, 0])")
    page.evaluate("dispatchEvent(new Event('blur'))")
    one.shows("#message", "lost the focus")
    one.press("Enter", "#mode", "You drive")
    page.reload()
    one.shows("#message", "closed or reloaded")
    one.press("Enter", "#mode", "You drive")
    second = one.context.new_page()
    second.goto(one.address)
    expect(second.locator("#message")).to_contain_text("Another page operates this arm")
    one.shows("#message", "second tab")
    one.press("y", "#message", "success?")
    one.press("Enter", "#runs", "Good, a build will use it")
    one.shows("#tally", "1 good of 1")
    assert one.process.wait(PATIENCE) == 0
    log = (tmp_path / "outputs/runs/sim/pi05_sim_0001/log.jsonl").read_text()
    assert all(why in log for why in ("lost the focus", "closed or reloaded", "second tab"))
