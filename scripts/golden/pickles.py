"""Writes the files of torch.save that engine/weights is tested on.

python scripts/golden/pickles.py
"""

import os
from pathlib import Path
from typing import Any

import torch

ROOT = Path(__file__).resolve().parents[2] / "engine/weights/testdata"


class MkdirOnUnpickle:
    """Makes a directory named "ran" when Python unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return os.mkdir, ("ran",)


def main() -> None:
    ROOT.mkdir(exist_ok=True)
    whole = torch.arange(6.0).reshape(2, 3)
    state = {
        "net.whole": whole,
        "net.view": whole[1],
        "parameter": torch.nn.Parameter(whole.bfloat16()),
        "half": whole.half(),
        "turned": whole.T,
        "counter": torch.tensor(3),
    }
    torch.save(state, ROOT / "plain.pt")
    torch.save({"state_dict": state, "hook": MkdirOnUnpickle()}, ROOT / "callable.pt")


if __name__ == "__main__":
    main()
