"""The plugin base class, and the contracts of encoders and losses."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.floating[Any]]
"""Arrays arrive as float32, and results are converted to float32."""

type Picture = NDArray[np.uint8]
"""An upright RGB image, [height, width, 3]."""


class Plugin:
    """The base of Encoder, Loss and Decoder.

    A plugin with options is a dataclass whose fields come from option(). It checks
    them, and loads what it needs, in __post_init__.
    """

    kind: ClassVar[str]

    def weight_files(self) -> Iterable[Path]:
        """Return the files of weights or settings that the results depend on.

        Their content replaces a Hub id in a path option. Python sources, and
        the local files that path options name, are hashed automatically.
        """
        return ()


@dataclass(frozen=True)
class Features:
    """An encoder's output for one image."""

    tokens: Array
    """A token for each cell of a grid, [rows, cols, feature_size]."""
    summary: Array | None = None
    """One vector for the whole image, [feature_size], if the encoder has one."""


class Encoder(Plugin, ABC):
    """Turns images into features.

    It is frozen and deterministic, and an image's features do not depend on its batch.
    """

    kind = "encoder"

    @abstractmethod
    def encode(self, pictures: list[Picture]) -> list[Features]:
        """Return the features of each image. Images may differ in size."""


@dataclass(frozen=True)
class Comparison:
    """A summed loss and its gradients, which are shaped like the arguments."""

    sum: float
    predictions: Array
    targets: Array


class Loss(Plugin, ABC):
    """Compares predicted latents with their targets, row by row."""

    kind = "loss"

    @abstractmethod
    def compare(self, predictions: Array, targets: Array) -> Comparison:
        """Return the sum of the rows' losses and its gradient for both arguments.

        Both are [rows, hidden_size]. The host divides by the number of rows, and
        rejects a loss in which a row's result depends on the other rows.
        """
