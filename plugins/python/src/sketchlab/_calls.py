"""Converts each call's messages. The host validates the responses."""

from collections.abc import Iterator

import numpy as np

from ._contract import Array, Encoder, Features, Loss, Picture
from ._decoder import Action, Decoder, Sample, Segment, Span, State, Step, Text
from ._wire import plugin_pb2 as pb

# The size of features, in bytes, at which a response is split.
_MAX_MESSAGE_BYTES = 16 << 20

# Stands for None in a span's sketch and a state's token.
_ABSENT = -1


def handle_encode(encoder: Encoder, call: pb.Encode) -> Iterator[pb.Reply]:
    response = pb.Reply(encoded=pb.Encoded())
    size = 0
    for features in encoder.encode([_parse_image(p) for p in call.pictures]):
        if size >= _MAX_MESSAGE_BYTES:
            response.encoded.more = True
            yield response
            response = pb.Reply()
            size = 0
        size += _set_features(response.encoded.features.add(), features)
    yield response


def _parse_image(image: pb.Picture) -> Picture:
    pixels = np.frombuffer(image.rgb, np.uint8)
    return pixels.reshape(image.height, image.width, 3).copy()


def _set_features(message: pb.Features, features: Features) -> int:
    """Fill message in place, to avoid a copy, and return the tokens' byte count."""
    if not isinstance(features, Features):
        raise TypeError(f"encode must return Features, not {type(features).__name__}")
    tokens = _to_checked_array(
        features.tokens, "tokens", "rows", "cols", "feature_size"
    )
    rows, cols, feature_size = tokens.shape
    message.grid.rows, message.grid.cols = rows, cols
    message.tokens.rows, message.tokens.cols = rows * cols, feature_size
    message.tokens.data = tokens.tobytes()
    message.summary = _serialize_vector(features.summary, "summary")
    return tokens.nbytes


def handle_compare(loss: Loss, call: pb.Compare) -> pb.Reply:
    predictions, targets = (
        _parse_floats(m.data).reshape(m.rows, m.cols)
        for m in (call.predictions, call.targets)
    )
    result = loss.compare(predictions, targets)
    comparison = pb.Comparison(
        sum=float(result.sum),
        predictions=_serialize_matrix(
            result.predictions, "the gradient for predictions"
        ),
        targets=_serialize_matrix(result.targets, "the gradient for targets"),
    )
    return pb.Reply(comparison=comparison)


def serialize_method(decoder: Decoder) -> pb.Method:
    m = decoder.method()
    return pb.Method(
        markers=m.markers,
        triggers=m.triggers,
        cues=m.cues,
        target_tokens=m.targets.tokens,
        origin=f"ORIGIN_FROM_{m.targets.origin.name}",
        standardize=m.targets.standardize,
        frozen_projector=m.targets.frozen_projector,
        loss=m.loss,
        loss_weight=m.loss_weight,
    )


def handle_layout(decoder: Decoder, call: pb.Layout) -> pb.Reply:
    sequences = []
    for sample in call.samples:
        steps = [Step(step.thought, step.sketch) for step in sample.steps]
        response = decoder.layout(
            list(call.markers), Sample(steps, sample.answer, sample.seed)
        )
        sequences.append(pb.Sequence(segments=map(_serialize_segment, response)))
    return pb.Reply(sequences=pb.Sequences(sequences=sequences))


def _serialize_segment(segment: Segment) -> pb.Segment:
    match segment:
        case Text(plain, ids, supervised):
            return pb.Segment(text=pb.Text(plain=plain, ids=ids, supervised=supervised))
        case Span(steps, placeholder, feed, sketch, (rows, cols)):
            span = pb.Span(
                steps=steps,
                placeholder=placeholder,
                feed=f"FEED_{feed.name}",
                sketch=_ABSENT if sketch is None else sketch,
                grid=pb.Grid(rows=rows, cols=cols),
            )
            return pb.Segment(span=span)
    raise TypeError(f"invalid segment {segment!r}, expected Text or Span")


def handle_step(decoder: Decoder, call: pb.Step) -> pb.Reply:
    actions = decoder.step(list(call.markers), [_parse_state(s) for s in call.states])
    return pb.Reply(actions=pb.Actions(actions=map(_serialize_action, actions)))


def _parse_state(s: pb.State) -> State:
    token = None if s.token == _ABSENT else s.token
    return State(s.stream, s.latents, _parse_floats(s.hidden), token, s.close)


def _serialize_action(a: Action) -> pb.Action:
    return pb.Action(
        token=a.token,
        input=_serialize_vector(a.input, "an action's input"),
        end=bool(a.end),  # NumPy's booleans are not Python's
        forced=bool(a.forced),
        may_end=bool(a.may_end),
        repeat=a.repeat,
    )


def _parse_floats(data: bytes) -> Array:
    """Return a copy that the plugin may write to."""
    return np.frombuffer(data, "<f4").astype(np.float32)


def _to_checked_array(values: Array, name: str, *axes: str) -> Array:
    array: Array = np.asarray(values, dtype="<f4")
    if array.ndim != len(axes):
        raise ValueError(f"{name} must be [{', '.join(axes)}], not {list(array.shape)}")
    return array


def _serialize_vector(values: Array | None, name: str) -> bytes:
    return b"" if values is None else _to_checked_array(values, name, "size").tobytes()


def _serialize_matrix(values: Array, name: str) -> pb.Matrix:
    array = _to_checked_array(values, name, "rows", "size")
    return pb.Matrix(rows=array.shape[0], cols=array.shape[1], data=array.tobytes())
