"""A plugin's options, which are the fields of a dataclass."""

import dataclasses
import typing
from collections.abc import Sequence
from typing import Any

from ._wire import plugin_pb2 as pb

# The field of pb.Value that holds each type.
_VALUE_FIELDS = {bool: "flag", int: "integer", float: "number", str: "text"}


class OptionError(ValueError):
    """Rejects one option's value, so that the host can report where it was set.

    problem follows the option's name: "must be at least 1, not 0".
    """

    def __init__(self, option: str, problem: str) -> None:
        super().__init__(f"{option} {problem}")
        self.option = option
        self.problem = problem


def option[T: (bool, int, float, str)](
    default: T,
    help: str,
    *,
    choices: Sequence[str] = (),
    decoding_only: bool = False,
    path: bool = False,
) -> T:
    """Declare a dataclass field as a key of the plugin's table in an experiment file.

    The field's annotation, one of bool, int, float and str, gives the type.
    choices are the only values that a string may take. decoding_only marks an
    option that has no effect on training, so that changing it retrains nothing.
    path marks a file or directory that is relative to the experiment file. Its
    content is part of the plugin's fingerprint.
    """
    metadata = {
        "help": help,
        "choices": choices,
        "decoding_only": decoding_only,
        "path": path,
    }
    return dataclasses.field(default=default, metadata={option: metadata})


def declare_options(plugin: type) -> list[pb.Option]:
    """Return the options of a plugin's class."""
    if any(isinstance(value, dataclasses.Field) for value in vars(plugin).values()):
        raise TypeError(f"{plugin.__name__} has options, so it needs @dataclass")
    if not dataclasses.is_dataclass(plugin):
        return []
    types = typing.get_type_hints(plugin)
    return [
        _declare_option(field, types[field.name])
        for field in dataclasses.fields(plugin)
        if field.init
    ]


def _declare_option(field: dataclasses.Field[Any], option_type: type) -> pb.Option:
    if option not in field.metadata:
        raise TypeError(f"declare {field.name} with option(DEFAULT, HELP)")
    if option_type not in _VALUE_FIELDS:
        raise TypeError(f"option {field.name} must be a bool, int, float or str")
    default: Any = field.default
    if type(default) is not option_type and (type(default), option_type) != (
        int,
        float,
    ):
        raise TypeError(
            f"option {field.name} is of type {option_type.__name__}, "
            f"but its default is {default!r}"
        )
    value = pb.Value(**{_VALUE_FIELDS[option_type]: default})
    return pb.Option(name=field.name, default_value=value, **field.metadata[option])


def parse_values(call: pb.Configure) -> dict[str, Any]:
    """Return the options that the host has checked and completed, by name."""
    return {name: value.ListFields()[0][1] for name, value in call.options.items()}
