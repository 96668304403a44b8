"""Installing from a channel on this machine, which is slow, stalls, or serves a useless CmdStan."""

import io
import json
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stanglm import StanError
from stanglm.__main__ import info, install
from stanglm.engines.stan import toolchain
from stanglm.engines.stan.toolchain import ensure_toolchain, without_secrets

RECORD = {"name": "cmdstan", "version": "2.39.0", "build": "0", "build_number": 0, "depends": []}
PACKAGE = "cmdstan-2.39.0-0.tar.bz2"


def empty_package():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
        for name, content in {"index": RECORD, "paths": {"paths": [], "paths_version": 1}}.items():
            member, text = tarfile.TarInfo(f"info/{name}.json"), json.dumps(content).encode()
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    return packed.getvalue()


class Channel(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        name = self.path.rpartition("/")[2]
        index = {"packages": {PACKAGE: RECORD} if "noarch" in self.path else {}}
        body = {"repodata.json": json.dumps(index).encode(), PACKAGE: empty_package()}.get(name)
        if body is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        for start in range(0, len(body), 16):
            if start and self.server.over.wait(self.server.pauses.get(name, 0)):
                return
            self.wfile.write(body[start : start + 16])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def channel(bare_machine, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Channel) as server:
        server.asked, server.pauses, server.over = [], {}, threading.Event()
        server.address = f"127.0.0.1:{server.server_port}"
        monkeypatch.delenv("STANGLM_OFFLINE")
        for name in ("http_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        monkeypatch.setenv("STANGLM_CHANNEL", f"http://ana:hunter2@{server.address}/mirror")
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.over.set()
        server.shutdown()


def downloads(server):
    return [path for path in server.asked if path.endswith(PACKAGE)]


def test_a_useless_installation_is_repeated_only_on_command(channel):
    for _ in range(3):
        with pytest.raises(StanError, match=r"cannot be used.*`python -m stanglm install`"):
            ensure_toolchain()
    assert downloads(channel) == [f"/mirror/noarch/{PACKAGE}"]
    with pytest.raises(StanError, match="cannot be used"):
        install(portable_only=True)
    assert len(downloads(channel)) == 2


def test_a_proxy_carries_every_request(channel, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://{channel.address}")
    with pytest.raises(StanError, match="cannot be used"):
        ensure_toolchain()
    assert downloads(channel)
    assert all(path.startswith("http://") for path in channel.asked)  # as only a proxy is asked


@pytest.mark.parametrize("stalled", ["repodata.json", PACKAGE])
def test_a_stalled_download_ends_and_info_says_why(stalled, channel, monkeypatch, capsys):
    channel.pauses[stalled] = 600
    monkeypatch.setenv("STANGLM_TIMEOUT", "2")
    with pytest.raises(StanError, match=r"(?s)STANGLM_CHANNEL.*No progress in") as raised:
        ensure_toolchain()
    info()
    said = capsys.readouterr()
    assert "No progress in" in said.out
    assert f"{channel.address}/mirror" in said.out
    assert "hunter2" not in f"{said} {raised.value}"


def test_a_slow_download_goes_on(channel, monkeypatch):
    channel.pauses[PACKAGE] = 0.5
    monkeypatch.setenv("STANGLM_TIMEOUT", "3")
    start = time.monotonic()
    with pytest.raises(StanError, match="cannot be used"):
        ensure_toolchain()
    assert time.monotonic() - start > 5


def test_a_folder_is_never_taken_for_a_channels_name(bare_machine, monkeypatch):
    monkeypatch.chdir(bare_machine)
    monkeypatch.setenv("STANGLM_CHANNEL", "mirror")
    with pytest.raises(StanError, match="a URL or a folder"):
        toolchain.channel()
    (bare_machine / "mirror").mkdir()
    assert toolchain.channel() == (bare_machine / "mirror").resolve().as_uri()


@pytest.mark.parametrize("value", ["0", "-1", "soon"])
def test_a_timeout_that_is_none(value, channel, monkeypatch):
    monkeypatch.setenv("STANGLM_TIMEOUT", value)
    with pytest.raises(StanError, match="1 or more whole seconds"):
        ensure_toolchain()


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("conda-forge", "conda-forge"),
        ("https://ana:p@ss@example.org/forge", "https://***@example.org/forge"),
        ("ana:secret@example.org:8080", "***@example.org:8080"),
        ("https://example.org/t/token/forge?key=1", "https://example.org/t/***/forge?***"),
    ],
)
def test_secrets_are_not_shown(address, shown):
    assert without_secrets(address) == shown
