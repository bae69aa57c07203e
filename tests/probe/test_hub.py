"""The hub client, with very long time-outs in its environment, against a server on the loopback address."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

CONFIG = b'{"image_processor_type": "CLIPImageProcessor"}'
FIND = """
import sys
from corrnb.models import processors as config
config.PATIENCE = 2
try:
    found = config.find_config("owner/model")
    print(found.files, found.note)
except config.Refusal as error:
    print(error)
assert "transformers" not in sys.modules
"""


class Hub(BaseHTTPRequestHandler):
    """Serves one file, unless the server's `fault` is a status, or the method on which it hangs."""

    def answer(self):
        self.server.asked.append(self.path.rsplit("/", 1)[-1])
        if self.server.fault == self.command:
            self.server.over.wait()
            return
        status = 200 if self.path.endswith("/preprocessor_config.json") else 404
        self.send_response(self.server.fault if isinstance(self.server.fault, int) else status)
        for name, value in {"ETag": "abc", "X-Repo-Commit": "1" * 40, "Content-Length": len(CONFIG)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(CONFIG if self.command == "GET" else b"")

    do_HEAD = do_GET = answer

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.fault, server.asked, server.over = None, [], threading.Event()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    env = {
        name: value for name, value in os.environ.items() if not name.startswith("HF_") and "proxy" not in name.lower()
    }
    env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
    env |= {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_HUB_DOWNLOAD_TIMEOUT": "3000", "HF_HUB_DISABLE_TELEMETRY": "1"}
    # The time-out only stops a hang; the client's own would take decades.
    server.run = lambda *command: subprocess.run(
        [sys.executable, "-c", *command], env=env, cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    yield server
    server.over.set()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("GET", "no answer in 2 seconds"), (401, "answered 401"), (404, "answered 404"), (503, "answered 503")],
)
def test_an_unreachable_model_says_so(hub, fault, cause):
    hub.fault = fault
    done = hub.run(FIND)
    assert done.returncode == 0, done.stderr
    assert cause in done.stdout and "--model FOLDER" in done.stdout


def test_the_command_gives_up_on_a_silent_hub(hub):
    hub.fault = "HEAD"
    done = hub.run("import sys; from corrnb.cli.main import main; sys.exit(main())", "probe", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert "Qwen/Qwen3-VL-8B-Instruct" in done.stderr and "no answer in 8 seconds" in done.stderr
    assert "local folder" in done.stderr and "Traceback" not in done.stderr


def test_only_configuration_is_fetched_and_an_earlier_download_is_declared(hub):
    first = hub.run(FIND).stdout
    assert "CLIPImageProcessor" in first and "could not be reached" not in first
    assert {name for name in hub.asked if "." in name} == {
        "preprocessor_config.json",
        "processor_config.json",
        "config.json",
    }
    hub.fault = 503
    second = hub.run(FIND).stdout
    assert "CLIPImageProcessor" in second and "downloaded revision 1111111111" in second
