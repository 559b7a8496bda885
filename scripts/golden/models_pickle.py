"""Saves a checkpoint with pytorch_model.bin for its weights, as transformers 4 did.

python scripts/golden/models_pickle.py SOURCE DESTINATION
"""

import shutil
import sys
from pathlib import Path

import torch
from transformers import AutoModel


def main() -> None:
    source, destination = Path(sys.argv[1]), Path(sys.argv[2])
    for name in ("config.json", "preprocessor_config.json"):
        shutil.copy(source / name, destination)
    model = AutoModel.from_pretrained(source)
    state = model.state_dict()
    state.update(model.named_buffers())  # the integer position_ids, which old files hold
    torch.save(state, destination / "pytorch_model.bin")


if __name__ == "__main__":
    main()
