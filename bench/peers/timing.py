"""What the baselines have in common: their arguments, their clock and their output.

A baseline is run as SCRIPT DIRECTORY WORD..., with the words of its name and its setting.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

Result = dict[str, list[Any]]


class Workload:
    """The directory and the settings on the command line."""

    def __init__(self) -> None:
        self.directory, self.settings = Path(sys.argv[1]), sys.argv[2:]
        workload = json.loads(
            (self.directory / "workload.json").read_text(),
            object_hook=lambda fields: {key.lower(): value for key, value in fields.items()},
        )
        self.work: dict[str, Any] = workload["work"]
        self.device: str = workload["device"]
        self.recipe, self.compiled = "recipe" in self.settings, "compiled" in self.settings
        self.dtype: torch.dtype = next(getattr(torch, s) for s in self.settings if "float" in s)

    def load_tensors(self, name: str) -> dict[str, Tensor]:
        """Copies the tensors, which would otherwise be unaligned in a mapped file."""
        return {k: t.clone() for k, t in load_file(self.directory / f"{name}.safetensors").items()}

    def autocast(self) -> Any:
        """In training, bfloat16 means autocast over float32 weights."""
        return torch.autocast(self.device, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def get_repeat_range(self) -> range:
        """A compiled setting needs a repeat after the one that compiles."""
        return range(max(self.work["repeats"], 1 + self.compiled))

    def time_repeats(self, step: Callable[[], list[float]]) -> Result:
        result: Result = {"seconds": [], "outputs": []}
        for _ in self.get_repeat_range():
            start = read_clock()
            result["outputs"] += step()
            result["seconds"].append(read_clock() - start)
        return result


def read_clock() -> float:
    """Synchronizes the GPU, if one is in use, and returns the time."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def compute_checksums(values: Tensor) -> list[float]:
    """Returns the mean square of each eighth of values."""
    return values.detach().float().reshape(8, -1).square().mean(1).tolist()
