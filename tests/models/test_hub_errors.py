"""The hub's client against a mock of the hub, on the loopback address."""

import errno
import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from wel_jax import WelError
from wel_jax.models.hub import load_pretrained
from wel_jax.models.hub_errors import cause_and_remedy

COMMIT = "a" * 40
REFUSALS = {
    "wrong": (401, {"X-Error-Code": "RepoNotFound"}),
    "revised": (404, {"X-Error-Code": "RevisionNotFound"}),
    "busy": (429, {}),
    "broken": (500, {}),
}


def use_hub(monkeypatch, port, cache):
    endpoint = f"http://127.0.0.1:{port}"
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub, "model_info", huggingface_hub.HfApi(endpoint).model_info)


@pytest.fixture
def hub(encoder, tmp_path, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            words = self.path.split("?")[0].split("/")
            name = words[words.index("owner") + 1]
            status, headers = REFUSALS.get(name, (200, {}))
            if "api" in words:
                files = [{"rfilename": path.name} for path in encoder.iterdir()]
                body = json.dumps({"id": name, "sha": COMMIT, "siblings": files}).encode()
            elif name == "gated":
                status, headers, body = 401, {"X-Error-Code": "GatedRepo"}, b""
            else:
                body = (encoder / words[-1]).read_bytes()
                headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
            self.send_response(status)
            for header, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(header, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *words):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        use_hub(monkeypatch, server.server_port, tmp_path)
        yield
        server.shutdown()


def test_a_model_is_downloaded_and_pinned(hub):
    assert load_pretrained("owner/open").pinned == f"owner/open@{COMMIT}"


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("owner/gated", "gated. Accept its terms"),
        ("owner/wrong", "Check its spelling"),
        ("./no/such/folder", "the folder's path"),
        ("owner/revised@v9", "no such revision"),
        ("owner/busy", "limiting your requests"),
        ("owner/broken", "status 500. Try again later"),
    ],
)
def test_each_refusal_has_its_own_remedy(hub, name, remedy):
    with pytest.raises(WelError, match=remedy):
        load_pretrained(name)


def test_no_network_and_offline_mode_are_told_apart(tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        use_hub(monkeypatch, deaf.getsockname()[1], tmp_path)
        with pytest.raises(WelError, match=r"cannot be reached .* Check the network"):
            load_pretrained("owner/open")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(WelError, match="HF_HUB_OFFLINE is set"):
            load_pretrained("owner/open")


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "a larger disk"),
        (OSError(errno.EACCES, "Permission denied", "cache/blob"), "a folder of yours"),
    ],
)
def test_a_fault_of_the_disk_is_not_blamed_on_the_network(error, remedy):
    assert remedy in cause_and_remedy(error, "owner/open")
