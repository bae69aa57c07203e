"""The browser of every test that opens a page."""

import shutil

CHROMIUM = shutil.which("chromium")


def launch(playwright):
    """No name resolves in this browser, so a stray request can be recorded and goes nowhere."""
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    flags += ["--disable-gpu", "--disable-software-rasterizer"]  # An emulated GPU would take most of the time.
    return playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
