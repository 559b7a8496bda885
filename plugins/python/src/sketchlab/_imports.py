"""Finds the local modules that a plugin may import later, without running them."""

import ast
import importlib.util
import os
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from ._sources import find_loaded_modules, is_local

# Modules that the interpreter imports by itself.
_STARTUP_MODULES = {"sitecustomize", "usercustomize"}
# Functions that take a module's name, and functions that run a file without
# leaving it in sys.modules.
_NAME_IMPORTERS = {"import_module", "__import__", "resolve_name"}
_FILE_IMPORTERS = {
    "spec_from_file_location",
    "SourceFileLoader",
    "run_path",
    "run_module",
}
# A directory that holds one of these is an environment, not the author's code.
_ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}


def find_source_files(plugin: type) -> list[Path]:
    """Return the local modules that plugin has imported or may import.

    Import statements are followed at any nesting level. A module that computes what
    it imports adds every Python file under its top-level package or, if it has
    none, its directory. The order does not depend on where the files are.
    """
    modules = {
        name: path
        for name, path in find_loaded_modules(plugin).items()
        if name not in _STARTUP_MODULES
    }
    pending = list(modules)
    dynamic_roots = {}
    while pending:
        name = pending.pop()
        path = modules[name]
        tree = _parse_module(path)
        if _has_dynamic_import(tree, is_late=False):
            dynamic_roots[name] = _find_root(path)
        for imported in _list_imported_names(tree, _get_package(name, path)):
            for found_name, found_path in _resolve_module(imported):
                if found_name not in modules and is_local(
                    plugin, found_name, found_path
                ):
                    modules[found_name] = found_path
                    pending.append(found_name)
    files = [modules[name] for name in sorted(modules)]
    for root in dict.fromkeys(dynamic_roots[name] for name in sorted(dynamic_roots)):
        files.extend(_list_python_files(root))
    return list(dict.fromkeys(files))


def _parse_module(path: Path) -> ast.Module:
    """Return the syntax tree, which is empty for an extension or invalid source."""
    try:
        return ast.parse(path.read_bytes() if path.suffix != ".so" else b"")
    except (SyntaxError, ValueError) as error:
        print(f"cannot list the imports of {path}: {error}", file=sys.stderr)
        return ast.parse(b"")


def _get_package(name: str, path: Path) -> str:
    """Return the package that the module's relative imports start from."""
    if name == "__main__":
        return sys.modules[name].__package__ or ""
    return name if path.stem == "__init__" else name.rpartition(".")[0]


def _get_called_name(call: ast.Call) -> str:
    match call.func:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return name
    return ""


def _get_literal_import(call: ast.Call) -> str | None:
    """Return the module of a call such as import_module("a.b"), or else None."""
    match call.args:
        case [ast.Constant(value=str(name))] if not name.startswith("."):
            return name if _get_called_name(call) in _NAME_IMPORTERS else None
    return None


def _list_imported_names(tree: ast.Module, package: str) -> Iterator[str]:
    """Yield the absolute names in tree's imports. Some may not be modules."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                try:
                    relative_name = "." * level + (module or "")
                    parent = importlib.util.resolve_name(relative_name, package)
                except ImportError:  # the statement would fail as well
                    continue
                yield from (f"{parent}.{alias.name}" for alias in aliases)
            case ast.Call() if name := _get_literal_import(node):
                yield name


def _has_dynamic_import(node: ast.AST, is_late: bool) -> bool:
    """Report whether node may load a file that no import statement leads to.

    is_late says whether node may run after the plugin is configured.
    """
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            is_late = name != "__post_init__"
        case ast.Lambda():
            is_late = True
        case ast.Attribute(value=ast.Name(id="sys"), attr="path") if is_late:
            return True
        case ast.Call() if _get_called_name(node) in _FILE_IMPORTERS:
            return True
        case ast.Call() if is_late and _get_called_name(node) in _NAME_IMPORTERS:
            return _get_literal_import(node) is None
    return any(_has_dynamic_import(n, is_late) for n in ast.iter_child_nodes(node))


def _resolve_module(name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and file of each module that importing name would run."""
    parts = name.split(".")
    spec: ModuleSpec | None
    try:
        spec = importlib.util.find_spec(parts[0])  # a top-level name imports nothing
    except (ImportError, ValueError) as _:  # such as __main__, which has no spec
        return
    for depth in range(1, len(parts) + 1):
        if spec is None:
            return
        if spec.has_location and spec.origin and Path(spec.origin).is_file():
            yield ".".join(parts[:depth]), Path(spec.origin).resolve()
        if depth == len(parts) or spec.submodule_search_locations is None:
            return
        spec = PathFinder.find_spec(parts[depth], list(spec.submodule_search_locations))


def _find_root(path: Path) -> Path:
    root = path.parent
    while (root / "__init__.py").is_file() and (root.parent / "__init__.py").is_file():
        root = root.parent
    return root


def _list_python_files(root: Path) -> list[Path]:
    files: list[Path] = []
    for directory, subdirectories, names in os.walk(root):
        if Path(directory) != root and _ENVIRONMENT_MARKERS & {*subdirectories, *names}:
            subdirectories.clear()
            continue
        subdirectories[:] = sorted(d for d in subdirectories if not d.startswith("."))
        files.extend(Path(directory, n) for n in sorted(names) if n.endswith(".py"))
    return [path.resolve() for path in files if path.is_file()]
