"""Which modules are in a plugin's fingerprint, each case in a new interpreter."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import sketchlab

PLUGIN = """
import importlib, json, runpy, sys
from pathlib import Path
from sketchlab import Encoder
from sketchlab._session import Session, describe_plugin
from sketchlab._wire import plugin_pb2 as pb

HERE = Path(__file__).parent

class LazyImporter(Encoder):
    def encode(self, pictures):
        {statement}
        return []

session = Session(LazyImporter, describe_plugin(LazyImporter, "late", "1", "imports late"))
[response] = session.handle_requests([pb.Request(configure=pb.Configure())])
{edit}
[encoded] = session.handle_requests([pb.Request(encode=pb.Encode())])
print(json.dumps([list(response.configured.source_files), encoded.failure.message]))
"""
MODULES = {
    "helper.py": "def run():\n    from package.nested import leaf\n",
    "package/__init__.py": "",
    "package/nested/leaf.py": "from .. import sibling\n",
    "package/sibling.py": "",
    "library/extra.py": "",
    "venv/pyvenv.cfg": "",
    "venv/installed.py": "",
    "../outside/external.py": "",
}
IMPORTED = {
    "helper.py",
    "package/__init__.py",
    "package/nested/leaf.py",
    "package/sibling.py",
}
EVERY_MODULE = IMPORTED | {"library/extra.py"}


def run_plugin(root: Path, statement: str, edit: str = "") -> tuple[set[str], str]:
    """Return the plugin's source files besides its own, and the error of a call."""
    directory = root.resolve() / "plugin"
    script = PLUGIN.format(statement=statement, edit=edit)
    for name, text in {"plugin.py": script, **MODULES}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    output = subprocess.check_output(
        [sys.executable, directory / "plugin.py"],
        env=os.environ | {"PYTHONPATH": str(Path(sketchlab.__file__).parents[1])},
    )
    files, error = json.loads(output)
    return {os.path.relpath(file, directory) for file in files} - {"plugin.py"}, error


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("import fractions, numpy.fft", set()),
        ("import helper; helper.run()", IMPORTED),
        ("importlib.import_module('helper')", IMPORTED),
        ("importlib.import_module('HELPER'.lower())", EVERY_MODULE),
        ("runpy.run_path(str(HERE / 'helper.py'))", EVERY_MODULE),
        ("sys.path.append(str(HERE / 'library')); import extra", EVERY_MODULE),
    ],
)
def test_late_imports_are_source_files(
    tmp_path: Path, statement: str, expected: set[str]
) -> None:
    assert run_plugin(tmp_path, statement) == (expected, "")


def test_module_edited_before_its_import_fails_the_call(tmp_path: Path) -> None:
    edit = "(HERE / 'helper.py').write_text('SCALE = 2')"
    _, error = run_plugin(tmp_path, "import helper", edit)
    assert "helper.py has changed since the plugin was started" in error


def test_module_edited_after_its_import_is_harmless(tmp_path: Path) -> None:
    edit = "import helper; (HERE / 'helper.py').write_text('SCALE = 2')"
    assert run_plugin(tmp_path, "import helper", edit) == (IMPORTED, "")


def test_module_outside_the_fingerprint_fails_the_call(tmp_path: Path) -> None:
    statement = "sys.path.append(str(HERE.parent / 'outside')); import external"
    _, error = run_plugin(tmp_path, statement)
    assert "external.py is not in the plugin's fingerprint" in error
