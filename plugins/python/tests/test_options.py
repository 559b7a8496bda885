"""How the fields of a dataclass become options."""

from dataclasses import dataclass, field, make_dataclass
from typing import Any

import pytest

from sketchlab import option
from sketchlab._options import declare_options, parse_values
from sketchlab._wire import plugin_pb2 as pb


@dataclass
class AllOptionTypes:
    flag: bool = option(False, "a flag")
    count: int = option(0, "a count", decoding_only=True)
    rate: float = option(1, "a rate")
    mode: str = option("a", "a mode", choices=["a", "b"])
    weights: str = option("", "a file", path=True)
    state: list[int] = field(init=False)


def test_fields_are_declared_with_the_annotated_type() -> None:
    assert [
        (o.name, o.help, o.default_value) for o in declare_options(AllOptionTypes)
    ] == [
        ("flag", "a flag", pb.Value(flag=False)),
        ("count", "a count", pb.Value(integer=0)),
        ("rate", "a rate", pb.Value(number=1.0)),
        ("mode", "a mode", pb.Value(text="a")),
        ("weights", "a file", pb.Value(text="")),
    ]
    _, count, _, mode, weights = declare_options(AllOptionTypes)
    assert count.decoding_only and mode.choices == ["a", "b"] and weights.path


def test_zero_values_arrive_with_their_types() -> None:
    call = pb.Configure(
        options={o.name: o.default_value for o in declare_options(AllOptionTypes)}
    )
    assert repr(AllOptionTypes(**parse_values(call)).rate) == "1.0"
    assert AllOptionTypes(**parse_values(call)).flag is False


@pytest.mark.parametrize(
    ("kind", "default", "message"),
    [
        (int, 3, r"declare size with option\(DEFAULT, HELP\)"),
        (int, option(0.5, "help"), "size is of type int, but its default is 0.5"),
        (int, option(True, "help"), "size is of type int, but its default is True"),
        (list, option("", "help"), "size must be a bool, int, float or str"),
    ],
)
def test_invalid_declarations_are_rejected(
    kind: type, default: Any, message: str
) -> None:
    with pytest.raises(TypeError, match=message):
        declare_options(make_dataclass("Bad", [("size", kind, default)]))


def test_missing_dataclass_decorator_is_rejected() -> None:
    class Undecorated:
        size: int = option(1, "help")

    with pytest.raises(
        TypeError, match="Undecorated has options, so it needs @dataclass"
    ):
        declare_options(Undecorated)
