"""Finds the source files that a plugin's results depend on."""

import functools
import site
import sys
import sysconfig
from pathlib import Path
from types import ModuleType


def find_local_sources(plugin: type) -> list[Path]:
    """Return the files of the modules imported so far that their author may edit.

    Those are the plugin's own package, wherever it is, and every module outside
    the standard library and the installed packages. They come in the order of the
    modules' names, which does not change when a directory moves.
    """
    return list(dict.fromkeys(find_loaded_modules(plugin).values()))


def find_loaded_modules(plugin: type) -> dict[str, Path]:
    """Return the files that find_local_sources lists, by module name."""
    files = {}
    for name, module in sorted(sys.modules.copy().items()):
        # vars, since asking a lazy module for an attribute may import all of it.
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if not file:
            continue
        path = Path(file).resolve()
        if is_local(plugin, name, path) and path.is_file():
            files[name] = path
    return files


def is_local(plugin: type, module_name: str, path: Path) -> bool:
    """Report whether the module at the resolved path is the author's to edit."""
    package = module_name.partition(".")[0]
    if package == __package__:
        return False
    if package == plugin.__module__.partition(".")[0]:
        return True
    return _find_installed_directories().isdisjoint(path.parents)


@functools.cache
def _find_installed_directories() -> frozenset[Path]:
    directories = (
        sysconfig.get_path("stdlib"),
        site.getusersitepackages(),
        *site.getsitepackages(),
    )
    return frozenset(Path(directory).resolve() for directory in directories)
