"""A real JupyterLab on loopback, and a real browser on it."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from chromium import launch
from playwright.sync_api import expect, sync_playwright

NOTEBOOKS = Path(__file__).parents[2] / "nbs"
PATIENCE = 120  # Seconds for any one condition, on a loaded machine.
LAB_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},  # Follow the browser's light or dark.
    "notebook-extension/tracker": {"windowingMode": "none"},  # Cells out of sight are in the page too.
    "docmanager-extension/plugin": {"autosave": False},
}


@contextmanager
def jupyter_lab(folder, home):
    """Serve `folder`, with a copy of explore.ipynb, and give that notebook's address."""
    shutil.copy(NOTEBOOKS / "explore.ipynb", folder)
    for name, values in LAB_SETTINGS.items():
        path = home / "settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = ("JUPYTER_CONFIG", "JUPYTER_DATA", "JUPYTER_RUNTIME", "JUPYTERLAB_WORKSPACES")
    environment = {f"{name}_DIR": str(home / name) for name in places}
    environment |= {"JUPYTERLAB_SETTINGS_DIR": str(home / "settings"), "IPYTHONDIR": str(home / "ipython")}
    environment |= {"CORRNB_WARM": ""}  # The tests look for builds among the kernel's own children.
    token = secrets.token_hex(16)
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        *(f"--IdentityProvider.token=t{token}", "--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    with (home / "lab.log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=folder, env=os.environ | environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(r"http://127\.0\.0\.1:([1-9]\d*)/", text := (home / "lab.log").read_text())):
            assert server.poll() is None and time.monotonic() < deadline, text
            time.sleep(0.1)
        yield f"http://127.0.0.1:{found[1]}/lab/tree/explore.ipynb?token=t{token}"
    finally:
        server.terminate()
        server.wait(PATIENCE)


def run_all(page):
    expect(page.locator("#jp-main-statusbar")).to_contain_text("| Idle")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu-item[data-command='runmenu:run-all']").click()


@contextmanager
def explorer_page(address, width=1400, height=1300):
    """Open the notebook and run it as a user would. The page records its `addresses` and its `errors`."""
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = launch(playwright)
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(PATIENCE * 1000)
        page.addresses, page.errors = [], []
        page.on("request", lambda request: page.addresses.append(request.url))
        page.on("websocket", lambda socket: page.addresses.append(socket.url))
        page.on("pageerror", lambda error: page.errors.append(error.stack or error.message))
        page.goto(address)
        run_all(page)
        expect(page.locator(".cx-screen canvas[data-shows]")).to_be_attached()
        yield page
        browser.close()
