"""`--from user/name`, against caches of our own and a server on the loopback address."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants, file_download
from lerobot_data import write_lerobot
from lerobot_faults import WRIST, brief

import corrnb
from corrnb.lerobot import layout
from corrnb.running.tables import check_tables

NAME, COMMIT = "ada/cubes", "1" * 40
QUIET = {"report": False, "progress": False, "workers": 1}


class Hub(BaseHTTPRequestHandler):
    """Serves the server's `files` as the dataset `NAME`, unless it has a `status` to give instead."""

    def content(self, path):
        files = self.server.files
        if path.startswith(f"/datasets/{NAME}/resolve/"):
            name = path.split("/", 6)[6]
            if self.command == "GET":
                self.server.sent.append(name)
            return files.get(name)
        if path.startswith(f"/api/datasets/{NAME}/tree/"):
            tree = [{"type": "file", "path": name, "size": len(data), "oid": tag(data)} for name, data in files.items()]
            return json.dumps(tree).encode()
        about = {"id": NAME, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        return json.dumps(about).encode() if path.startswith(f"/api/datasets/{NAME}") else None

    def answer(self):
        self.server.asked += 1
        data = None if self.server.status else self.content(unquote(urlsplit(self.path).path))
        self.send_response(self.server.status or (404 if data is None else 200))
        for name, value in {
            "ETag": tag(data or b""),
            "X-Repo-Commit": COMMIT,
            "Content-Length": len(data or ""),
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data if data and self.command == "GET" else b"")

    do_HEAD = do_GET = answer

    def log_message(self, *args):
        pass


def tag(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return write_lerobot(tmp_path_factory.mktemp("sound"), columns=brief)


@pytest.fixture
def hub(project, sound, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.files = {str(path.relative_to(sound)): path.read_bytes() for path in sound.rglob("*") if path.is_file()}
    server.sent, server.asked, server.status = [], 0, None
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    for name in ("HF_HUB_CACHE", "HF_LEROBOT_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(project.path / "hf"))
    address = f"http://127.0.0.1:{server.server_port}"
    read_at_import = {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }
    for name, value in read_at_import.items():
        for module in (constants, file_download):  # Older clients copy some into the second.
            monkeypatch.setattr(module, name, value, raising=module is constants)
    yield server
    server.shutdown()
    server.server_close()


def test_only_what_is_needed_is_downloaded_and_only_once(hub):
    assert check_tables(NAME)[1] == 0
    assert sorted(hub.sent) == sorted(name for name in hub.files if not name.startswith("videos"))
    assert corrnb.check(NAME, drop_cameras=["wrist"], **QUIET).status == 0
    assert sorted(hub.sent) == sorted(name for name in hub.files if WRIST not in name)
    cleaned = corrnb.clean(NAME, **QUIET)
    assert sorted(hub.sent) == sorted(hub.files) and cleaned.copy.path.name == "cubes-clean"
    assert json.loads((cleaned.copy.path / layout.SIDE_FILE).read_text())["source"] == NAME
    assert not any(path.is_symlink() for path in cleaned.copy.path.rglob("*"))
    hub.asked = 0
    assert corrnb.check(NAME, **QUIET).decoded == corrnb.build("cubes", **QUIET).decoded == hub.asked == 0


@pytest.mark.parametrize(
    "place", [NAME, f"hf/lerobot/{NAME}", f"hf/lerobot/hub/datasets--ada--cubes/snapshots/{COMMIT}"]
)
def test_a_folder_or_lerobots_cache_needs_no_server(project, hub, sound, place):
    shutil.copytree(sound, place)
    assert corrnb.check(NAME, **QUIET).dataset.settings.source == str(project.path / place) and not hub.asked


def test_a_recording_of_ones_own_is_not_completed_from_the_hub(hub, sound):
    shutil.copytree(sound, f"hf/lerobot/{NAME}", ignore=shutil.ignore_patterns("videos"))
    assert "camera_absent" in str(corrnb.check(NAME, **QUIET)) and not hub.asked


def test_a_part_is_checked_when_the_rest_cannot_be_had(hub):
    check_tables(NAME)
    hub.status = 403
    with pytest.warns(UserWarning, match="only a part of ada/cubes"):
        assert "camera_absent" in str(corrnb.check(NAME, **QUIET))


def test_a_wrong_name_and_another_kind_of_dataset_are_refused(hub):
    with pytest.raises(corrnb.Refusal, match="ada/cubs is no folder, .*404.* Correct the path or the name"):
        check_tables("ada/cubs")
    del hub.files[layout.INFO]
    with pytest.raises(corrnb.Refusal, match="no LeRobot dataset"):
        corrnb.check(NAME, **QUIET)
    assert not hub.sent
