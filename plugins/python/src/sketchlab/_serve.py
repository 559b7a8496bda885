"""The plugin's process: go-plugin's handshake and services, and shutdown."""

import contextlib
import io
import os
import select
import signal
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

import grpc

from ._contract import Plugin
from ._session import Session, describe_plugin
from ._wire import plugin_pb2 as pb

# A pipe whose write end only the host holds, so it closes whenever the host exits.
_HOST_PIPE_DESCRIPTOR = 3

# A grpc.health.v1.HealthCheckResponse with status = SERVING. The package that
# defines it would tie the user to one version of protobuf.
_SERVING = b"\x08\x01"


def serve(plugin: type[Plugin], *, name: str, version: str, help: str) -> NoReturn:
    """Handle the host's calls, one at a time, and exit when the host does.

    plugin is a subclass of Encoder, Loss or Decoder, and is called with its options.
    Stored features and runs are reused only under the same version and source files.

    The plugin's output goes to the host's log, and an exception in one of its
    methods becomes that call's error.
    """
    info = describe_plugin(plugin, name, version, help)
    if os.environ.get("SKETCHLAB_PLUGIN") != "sketchlab":
        sys.exit(
            f"{info.kind} {name} is a plugin: name it in an experiment file, "
            "and sketchlab will start it"
        )
    if not _is_pipe(_HOST_PIPE_DESCRIPTOR):
        sys.exit(f"a wrapper must pass on file descriptor {_HOST_PIPE_DESCRIPTOR}")
    # Block buffering would delay output, and lose it in a crash.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # As in Go, an interrupt is for the host to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    socket = Path(os.environ["PLUGIN_UNIX_SOCKET_DIR"], f"plugin{os.getpid()}")
    signal.signal(signal.SIGTERM, lambda *_: _exit(socket))
    try:
        server = _create_server(Session(plugin, info), socket)
        server.start()
        print(f"1|1|unix|{socket}|grpc", file=sys.__stdout__, flush=True)
        _wait_for_host()
    except BrokenPipeError:
        pass  # the host has already exited
    _exit(socket)


def _wait_for_host() -> None:
    """Return when the host pipe closes. The host never writes to it."""
    # A signal that another thread receives does not interrupt this one, which alone
    # runs handlers, so the wait needs a timeout.
    while not select.select([_HOST_PIPE_DESCRIPTOR], [], [], 0.5)[0]:
        pass


def _is_pipe(descriptor: int) -> bool:
    try:
        return stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    except OSError:
        return False


def _create_server(session: Session, socket: Path) -> grpc.Server:
    def check_health(_request: bytes, _context: grpc.ServicerContext) -> bytes:
        return _SERVING

    def shut_down(_request: bytes, context: grpc.ServicerContext) -> bytes:
        context.add_callback(lambda: _exit(socket))  # after the response is sent
        return b""

    session_handler: grpc.RpcMethodHandler[pb.Request, pb.Reply]
    session_handler = grpc.stream_stream_rpc_method_handler(
        lambda requests, _context: session.handle_requests(requests),
        pb.Request.FromString,
        pb.Reply.SerializeToString,
    )
    unary = grpc.unary_unary_rpc_method_handler
    service = grpc.method_handlers_generic_handler
    server = grpc.server(
        ThreadPoolExecutor(max_workers=2),  # the session occupies one
        handlers=[
            service("sketchlab.plugin.v1.Plugin", {"Session": session_handler}),
            service("grpc.health.v1.Health", {"Check": unary(check_health)}),
            service("plugin.GRPCController", {"Shutdown": unary(shut_down)}),
        ],
        options=[("grpc.max_receive_message_length", -1)],
    )
    server.add_insecure_port(f"unix:{socket}")
    return server


def _exit(socket: Path) -> NoReturn:
    """Remove the socket, which a killed host cannot, and exit even during a call."""
    try:
        with contextlib.suppress(OSError):
            socket.unlink()
            socket.parent.rmdir()
        sys.stdout.flush()
    finally:  # the host may have exited, so errors cannot be reported
        os._exit(0)
