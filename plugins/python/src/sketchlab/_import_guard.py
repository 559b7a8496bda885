"""Keeps a configured plugin from returning results of code outside its fingerprint."""

import hashlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from ._sources import is_local


class ImportGuard:
    """Checks each module that is executed after the plugin is configured.

    A source file must have the content that was hashed. Any other local module that
    the plugin's code imports must be under a path option, which the host hashes.
    """

    def __init__(
        self, plugin: type, source_files: Sequence[Path], hashed_paths: Sequence[Path]
    ) -> None:
        self._plugin = plugin
        self._hashes = {path: _hash_file(path) for path in source_files}
        self._hashed_paths = hashed_paths
        self._error: str | None = None
        sys.addaudithook(self._observe_event)

    def verify_imports(self) -> None:
        """Raise ImportError if such a check has failed in this process."""
        if self._error:
            raise ImportError(self._error)

    def _observe_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        # Raising here is not enough, since the plugin may catch the exception.
        if event != "exec" or self._error:
            return
        path = Path(arguments[0].co_filename)
        if not os.path.isfile(path):  # such as "<string>"
            return
        path = path.resolve()
        if path in self._hashes:
            if _hash_file(path) != self._hashes[path]:
                self._error = f"{path} has changed since the plugin was started"
        elif self._is_unhashed(path) and self._is_plugin_code(sys._getframe(1)):
            self._error = (
                f"{path} is not in the plugin's fingerprint, because no import "
                "statement leads to it; import it at the top of the plugin's file "
                "or in __post_init__"
            )

    def _is_unhashed(self, path: Path) -> bool:
        is_sdk = path.is_relative_to(Path(__file__).resolve().parent)
        is_hashed = any(path.is_relative_to(root) for root in self._hashed_paths)
        return not is_sdk and not is_hashed and is_local(self._plugin, "", path)

    def _is_plugin_code(self, frame: FrameType | None) -> bool:
        """Report whether the plugin's code caused the import that frame is part of.

        Libraries import code that they generate, as torch.compile does.
        """
        while frame:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package not in {"importlib", "_frozen_importlib", "runpy", "pkgutil"}:
                return Path(frame.f_code.co_filename).resolve() in self._hashes
            frame = frame.f_back
        return False


def _hash_file(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()
