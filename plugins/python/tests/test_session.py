"""Message conversion, without a socket."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import sketchlab as sl
from sketchlab._contract import Plugin
from sketchlab._session import Session, describe_plugin
from sketchlab._wire import plugin_pb2 as pb


def call_plugin(
    plugin: type[Plugin], request: pb.Request, **text: str
) -> list[pb.Reply]:
    """Configure a plugin, and return the responses to that and to the request."""
    options = {name: pb.Value(text=value) for name, value in text.items()}
    session = Session(plugin, describe_plugin(plugin, "test", "1", "help"))
    configure = pb.Request(configure=pb.Configure(options=options))
    return list(session.handle_requests([configure, request]))


def pack_floats(*values: float) -> bytes:
    return np.array(values, "<f4").tobytes()


@dataclass
class PixelEncoder(sl.Encoder):
    defect: str = sl.option("", "the failure to inject")

    def __post_init__(self) -> None:
        if self.defect == "reject":
            raise sl.OptionError("defect", "must be another")

    def weight_files(self) -> list[Path]:
        return [Path("weights.bin")]

    def encode(self, pictures: list[sl.Picture]) -> list[sl.Features]:
        if self.defect == "raise":
            raise RuntimeError("out of\nmemory")
        if self.defect == "exit":
            sys.exit("enough")
        if self.defect == "flat":
            return [sl.Features(np.zeros((4, 3)))]
        pictures[0] += 0  # arguments are writable
        return [sl.Features(p.swapaxes(0, 1) / 1, p[0, 0] / 2) for p in pictures]


def make_encode_request(width: int, height: int, count: int = 1) -> pb.Request:
    rgb = np.arange(width * height * 3).astype(np.uint8).tobytes()
    image = pb.Picture(width=width, height=height, rgb=rgb)
    return pb.Request(encode=pb.Encode(pictures=[image] * count))


def test_features_are_float32_row_by_row() -> None:
    configured, response = call_plugin(PixelEncoder, make_encode_request(2, 2))
    assert configured.configured.weight_files == [str(Path.cwd() / "weights.bin")]
    assert list(response.encoded.features) == [
        pb.Features(
            tokens=pb.Matrix(
                rows=4, cols=3, data=pack_floats(0, 1, 2, 6, 7, 8, 3, 4, 5, 9, 10, 11)
            ),
            grid=pb.Grid(rows=2, cols=2),
            summary=pack_floats(0, 0.5, 1),
        )
    ]


def test_large_features_are_split_into_messages() -> None:
    _, *responses = call_plugin(PixelEncoder, make_encode_request(1000, 900, count=5))
    chunks = [(len(r.encoded.features), r.encoded.more) for r in responses]
    assert chunks == [(2, True), (2, True), (1, False)]
    assert responses[0].encoded.features[0].grid == pb.Grid(rows=1000, cols=900)


@pytest.mark.parametrize(
    ("defect", "start", "end"),
    [
        ("raise", "RuntimeError at test_session.py:", ": out of memory"),
        ("exit", "SystemExit at test_session.py:", ": enough"),
        (
            "flat",
            "ValueError",
            ": tokens must be [rows, cols, feature_size], not [4, 3]",
        ),
    ],
)
def test_an_exception_is_one_line(defect: str, start: str, end: str) -> None:
    message = call_plugin(PixelEncoder, make_encode_request(1, 1), defect=defect)[
        1
    ].failure.message
    assert message.startswith(start) and message.endswith(end)


def test_option_error_names_its_option() -> None:
    response = call_plugin(PixelEncoder, make_encode_request(1, 1), defect="reject")[0]
    assert response.failure == pb.Failure(option="defect", message="must be another")


def test_a_call_of_another_kind_fails() -> None:
    response = call_plugin(PixelEncoder, pb.Request(compare=pb.Compare()))[1]
    assert response.failure.message.startswith("unknown call")


class DotProductLoss(sl.Loss):
    def compare(self, predictions: sl.Array, targets: sl.Array) -> sl.Comparison:
        return sl.Comparison(float(np.sum(predictions * targets)), targets, predictions)


def test_compare() -> None:
    a, b = (pb.Matrix(rows=1, cols=2, data=pack_floats(i, i + 1)) for i in (1, 3))
    response = call_plugin(
        DotProductLoss, pb.Request(compare=pb.Compare(predictions=a, targets=b))
    )[1]
    assert response.comparison == pb.Comparison(sum=11, predictions=b, targets=a)


class EchoDecoder(sl.Decoder):
    def method(self) -> sl.Method:
        return sl.Method(["<a>"], ["<a>"], ["cue"], sl.Targets(4, sl.Origin.TOWER))

    def layout(self, markers: list[int], sample: sl.Sample) -> list[sl.Segment]:
        return [
            sl.Text(sample.steps[0].thought + sample.answer),
            sl.Text(ids=markers, supervised=False),
            sl.Span(sample.seed, markers[0], sl.Feed.THROUGH),
            sl.Span(2, markers[0], sketch=0, grid=(1, 2)),
        ]

    def step(self, markers: list[int], states: list[sl.State]) -> list[sl.Action]:
        return [
            sl.Action(s.stream, -s.hidden, may_end=True, repeat=2)
            if s.token is None
            else sl.Action(s.token, end=s.close)
            for s in states
        ]


def test_method_and_layout() -> None:
    sample = pb.Sample(steps=[pb.Sample.Step(thought="é")], answer="b", seed=3)
    request = pb.Request(layout=pb.Layout(markers=[7], samples=[sample]))
    configured, response = call_plugin(EchoDecoder, request)
    method = configured.configured.method
    assert [*method.markers, *method.triggers, *method.cues] == ["<a>", "<a>", "cue"]
    assert (method.target_tokens, method.origin) == (4, pb.ORIGIN_FROM_TOWER)
    plain, ids, free, grounded = response.sequences.sequences[0].segments
    assert plain.text == pb.Text(plain="éb", supervised=True)
    assert ids.text == pb.Text(ids=[7])
    assert free.span == pb.Span(
        steps=3, placeholder=7, feed=pb.FEED_THROUGH, sketch=-1, grid=pb.Grid()
    )
    assert grounded.span == pb.Span(
        steps=2, placeholder=7, sketch=0, grid=pb.Grid(rows=1, cols=2)
    )


def test_step() -> None:
    states = [
        pb.State(stream=5, hidden=pack_floats(1, 2), token=-1),
        pb.State(hidden=pack_floats(1, 2), token=0, close=True),
    ]
    response = call_plugin(EchoDecoder, pb.Request(step=pb.Step(states=states)))[1]
    assert list(response.actions.actions) == [
        pb.Action(token=5, input=pack_floats(-1, -2), may_end=True, repeat=2),
        pb.Action(token=0, end=True),
    ]
