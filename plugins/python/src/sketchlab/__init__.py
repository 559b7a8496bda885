"""Write a sketchlab plugin: subclass Encoder, Loss or Decoder, and pass it to serve."""

from ._contract import Array, Comparison, Encoder, Features, Loss, Picture
from ._decoder import (
    Action,
    Decoder,
    Feed,
    Method,
    Origin,
    Sample,
    Segment,
    Span,
    State,
    Step,
    Targets,
    Text,
)
from ._device import host_device
from ._options import OptionError, option
from ._serve import serve

__all__ = [
    "Action",
    "Array",
    "Comparison",
    "Decoder",
    "Encoder",
    "Features",
    "Feed",
    "Loss",
    "Method",
    "OptionError",
    "Origin",
    "Picture",
    "Sample",
    "Segment",
    "Span",
    "State",
    "Step",
    "Targets",
    "Text",
    "host_device",
    "option",
    "serve",
]
