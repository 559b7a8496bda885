"""A plugin's process, driven as go-plugin drives it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import grpc
import pytest

import sketchlab
from sketchlab._wire import plugin_pb2 as pb

PLUGIN = """
import time
import helper
from sketchlab import Encoder, serve

print("before the handshake")

class BlockingEncoder(Encoder):
    def encode(self, pictures):
        print("blocked")
        time.sleep(600)

serve(BlockingEncoder, name="blocking", version="1", help="never responds")
"""

TIMEOUT = 60
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(sketchlab.__file__).parents[1])}
CONFIGURE = pb.Request(configure=pb.Configure())


class Host:
    """Starts a plugin, and holds the other end of its host pipe."""

    def __init__(self, script: Path) -> None:
        self.socket_dir = Path(tempfile.mkdtemp())  # short enough for a socket's path
        handshake = {
            "SKETCHLAB_PLUGIN": "sketchlab",
            "PLUGIN_UNIX_SOCKET_DIR": str(self.socket_dir),
        }
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh", sys.executable, script],
            env={**ENVIRONMENT, **handshake},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self.read_line() == "before the handshake"
        core, version, network, address, protocol = self.read_line().split("|")
        assert (core, version, network, protocol) == ("1", "1", "unix", "grpc")
        self.channel = grpc.insecure_channel(f"unix:{address}")

    def read_line(self) -> str:
        assert self.process.stdout
        return str(self.process.stdout.readline()).rstrip()

    def call_unary(self, method: str) -> bytes:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = self.channel.unary_unary(method)
        return call(b"", timeout=TIMEOUT)

    def send_requests(self, *requests: pb.Request) -> Iterator[pb.Reply]:
        return self.channel.stream_stream(
            "/sketchlab.plugin.v1.Plugin/Session",
            pb.Request.SerializeToString,
            pb.Reply.FromString,
        )(iter(requests), timeout=TIMEOUT)

    def close_pipe(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()


@pytest.fixture
def script(tmp_path: Path) -> Path:
    (tmp_path / "helper.py").write_text("")
    (tmp_path / "plugin.py").write_text(PLUGIN)
    return tmp_path / "plugin.py"


@pytest.fixture
def host(script: Path) -> Iterator[Host]:
    host = Host(script)
    with host.process, host.channel:
        yield host


def test_describes_itself_and_its_sources(host: Host, script: Path) -> None:
    described, configured = host.send_requests(
        pb.Request(describe=pb.Describe()), CONFIGURE
    )
    assert (described.info.kind, described.info.name) == ("encoder", "blocking")
    sources = [Path(source) for source in configured.configured.files]
    assert sources == [script.resolve(), script.resolve().with_name("helper.py")]


def test_is_healthy_and_exits_with_its_host_during_a_call(host: Host) -> None:
    image = pb.Picture(width=2000, height=1000, rgb=bytes(6_000_000))  # over 4 MiB
    responses = host.send_requests(
        CONFIGURE, pb.Request(encode=pb.Encode(pictures=[image]))
    )
    next(responses)
    assert host.read_line() == "blocked"
    assert host.call_unary("/grpc.health.v1.Health/Check") == b"\x08\x01"
    host.close_pipe()
    assert host.process.wait(TIMEOUT) == 0
    assert not host.socket_dir.exists()


def test_exits_when_terminated(host: Host) -> None:
    host.process.terminate()
    assert host.process.wait(TIMEOUT) == 0
    assert not host.socket_dir.exists()


def test_shuts_down_on_request(host: Host) -> None:
    assert host.call_unary("/plugin.GRPCController/Shutdown") == b""
    assert host.process.wait(TIMEOUT) == 0
    assert not host.socket_dir.exists()


@pytest.mark.parametrize(
    ("cookie", "message"),
    [
        ("", "encoder blocking is a plugin: name it in an experiment file"),
        ("sketchlab", "a wrapper must pass on file descriptor 3"),
    ],
)
def test_start_without_host_reports_cause(
    script: Path, cookie: str, message: str
) -> None:
    result = subprocess.run(
        [sys.executable, script],
        env=ENVIRONMENT | {"SKETCHLAB_PLUGIN": cookie},
        capture_output=True,
        check=False,
        text=True,
        timeout=TIMEOUT,
    )
    assert result.returncode == 1 and result.stderr.startswith(message)
