"""The plugin's side of a session: dispatches each request to its handler."""

import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import _calls, _options
from ._contract import Encoder, Loss, Plugin
from ._decoder import Decoder
from ._import_guard import ImportGuard
from ._imports import find_source_files
from ._sources import find_local_sources
from ._wire import plugin_pb2 as pb


def describe_plugin(
    plugin: type[Plugin], name: str, version: str, help: str
) -> pb.Info:
    """Return a plugin's metadata, available before it is configured."""
    if not (isinstance(plugin, type) and issubclass(plugin, (Encoder, Loss, Decoder))):
        raise TypeError(
            f"serve takes a subclass of Encoder, Loss or Decoder, not {plugin!r}"
        )
    options = _options.declare_options(plugin)
    return pb.Info(
        kind=plugin.kind, name=name, version=version, help=help, options=options
    )


class Session:
    """Handles requests one at a time, in order."""

    def __init__(self, plugin: type[Plugin], info: pb.Info) -> None:
        self._class = plugin
        self._info = info
        self._plugin: Plugin | None = None
        self._guard: ImportGuard | None = None

    def handle_requests(self, requests: Iterable[pb.Request]) -> Iterator[pb.Reply]:
        for request in requests:
            try:
                for response in self._dispatch_request(request):
                    if self._guard:
                        self._guard.verify_imports()
                    yield response
            except _options.OptionError as error:
                failure = pb.Failure(option=error.option, message=error.problem)
                yield pb.Reply(failure=failure)
            # An exit from here would end only this thread, and leave the host waiting.
            except (Exception, SystemExit) as error:  # noqa: BLE001
                traceback.print_exc()
                yield pb.Reply(failure=pb.Failure(message=self._format_error(error)))

    def _dispatch_request(self, request: pb.Request) -> Iterator[pb.Reply]:
        match request.WhichOneof("call"), self._plugin:
            case "describe", _:
                yield pb.Reply(info=self._info)
            case "configure", _:
                yield pb.Reply(configured=self._configure(request.configure))
            case "encode", Encoder() as encoder:
                yield from _calls.handle_encode(encoder, request.encode)
            case "compare", Loss() as loss:
                yield _calls.handle_compare(loss, request.compare)
            case "layout", Decoder() as decoder:
                yield _calls.handle_layout(decoder, request.layout)
            case "step", Decoder() as decoder:
                yield _calls.handle_step(decoder, request.step)
            case _:
                message = "unknown call: install the SDK of this version of sketchlab"
                yield pb.Reply(failure=pb.Failure(message=message))

    def _configure(self, call: pb.Configure) -> pb.Configured:
        options = _options.parse_values(call)
        plugin = self._plugin = self._class(**options)
        configured = pb.Configured(
            method=_calls.serialize_method(plugin)
            if isinstance(plugin, Decoder)
            else None,
            files=[str(path) for path in find_local_sources(self._class)],
            weight_files=[str(path.absolute()) for path in plugin.weight_files()],
        )
        source_files = find_source_files(self._class)
        configured.source_files.extend(str(path) for path in source_files)
        path_values = [
            options.get(option.name)
            for option in self._info.options
            if option.path or option.name == "source"
        ]
        hashed_paths = [Path(v).resolve() for v in path_values if v and type(v) is str]
        self._guard = ImportGuard(self._class, source_files, hashed_paths)
        return configured

    def _format_error(self, error: BaseException) -> str:
        """Format error on one line, with its innermost location in the plugin's code."""
        local_files = find_local_sources(self._class)
        location = ""
        for frame in traceback.extract_tb(error.__traceback__):
            if (path := Path(frame.filename).resolve()) in local_files:
                location = f" at {path.name}:{frame.lineno}"
        text = " ".join(f"{type(error).__name__}{location}: {error}".split())
        return text.encode(errors="replace").decode()  # protobuf requires valid UTF-8
