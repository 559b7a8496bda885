"""The contract of a decoder. Trainable parts and renderers require Go."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from ._contract import Array, Plugin


class Origin(Enum):
    """Where a span's targets come from."""

    ENCODER = auto()
    """The encoder plugin's features, pooled, through a linear projector."""
    TOWER = auto()
    """A sketch's embeddings from the backbone's tower and connector, pooled."""


@dataclass(frozen=True)
class Targets:
    """How a span's targets are computed from a sketch."""

    tokens: int = 0
    """The number of targets for a sketch, or 0 if spans have none."""
    origin: Origin = Origin.ENCODER
    standardize: bool = False
    """For an encoder's features, subtract each slot's mean and divide by one global
    standard deviation."""
    frozen_projector: bool = False
    """Exclude the projector from training."""


@dataclass(frozen=True)
class Method:
    """A configured decoder's requirements on the host."""

    markers: Sequence[str] = ()
    """Special tokens, added in order to a vocabulary that lacks them."""
    triggers: Sequence[str] = ()
    """The tokens that open a span. step is not called outside spans."""
    cues: Sequence[str] = ()
    """Strings after which the host inserts the first trigger."""
    targets: Targets = Targets()
    loss: str = ""
    """The loss plugin for an experiment that names none, if not the host's."""
    loss_weight: float = 0
    """Its weight, likewise."""


@dataclass(frozen=True)
class Step:
    """A thought or a sketch. A sample's sketches are numbered from 0."""

    thought: str = ""
    sketch: bool = False


@dataclass(frozen=True)
class Sample:
    """The reasoning and the answer of one training example."""

    steps: Sequence[Step]
    answer: str
    seed: int = 0
    """For any random choice in the layout. It differs each time the sample is drawn."""


@dataclass(frozen=True)
class Text:
    """A run of tokens, given either as plain text or by ID."""

    plain: str = ""
    """Special tokens in it are tokenized as ordinary text."""
    ids: Sequence[int] = ()
    supervised: bool = True
    """Whether the tokens count in the next-token loss."""


class Feed(Enum):
    """The model's input at a latent step in training."""

    SELF = auto()
    """The previous hidden state, as a constant."""
    TARGET = auto()
    """The step's projected target."""
    PLACEHOLDER = auto()
    """The placeholder token's embedding."""
    THROUGH = auto()
    """The previous hidden state, with gradients flowing back through it."""


@dataclass(frozen=True)
class Span:
    """A run of latent steps. The hidden state before each predicts its target."""

    steps: int
    placeholder: int
    """The token ID of each step."""
    feed: Feed = Feed.SELF
    sketch: int | None = None
    """The index of the sample's sketch that gives the targets, if there are any."""
    grid: tuple[int, int] = (0, 0)
    """Rows and columns, if the steps take an image's positions."""


# A type statement would break isinstance(value, Segment).
Segment: TypeAlias = Text | Span  # noqa: UP040


@dataclass(frozen=True)
class State:
    """One sequence inside a span."""

    stream: int
    """Identifies the sequence among those being decoded."""
    latents: int
    """The steps that the span has taken."""
    hidden: Array
    """The last position's hidden state, after the final norm, [hidden_size]."""
    token: int | None = None
    """The token chosen from hidden, if latents is 0 or the last action had may_end."""
    close: bool = False
    """Asks the decoder to end the span now."""


@dataclass(frozen=True)
class Action:
    """A latent step, or the end of a span."""

    token: int
    """Ends the span if end is set, and is the step's placeholder if not."""
    input: Array | None = None
    """The model's input at this step, [hidden_size], if not the placeholder."""
    end: bool = False
    forced: bool = False
    """Marks an end that the model did not choose."""
    may_end: bool = False
    """Requests the next state's token, at the cost of computing all logits."""
    repeat: int = 0
    """The number of following steps whose action equals this one, except that an input
    is replaced by each step's hidden. The host may run them without a call."""


class Decoder(Plugin, ABC):
    """A latent reasoning method: a response's layout, and a span's decoding steps.

    Its results must depend only on its options and arguments, so that the host can
    restart it and repeat a call.
    """

    kind = "decoder"

    @abstractmethod
    def method(self) -> Method:
        """Return the decoder's requirements on the host."""

    @abstractmethod
    def layout(self, markers: list[int], sample: Sample) -> Sequence[Segment]:
        """Return a sample's response, without the end-of-turn token.

        markers holds the token IDs of Method.markers.
        """

    @abstractmethod
    def step(self, markers: list[int], states: list[State]) -> list[Action]:
        """Choose the next input of every sequence that is inside a span."""
