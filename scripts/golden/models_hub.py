"""Writes transformers' outputs for one real checkpoint, for the tests tagged hub.

python scripts/golden/models_hub.py CHECKPOINT OUT
"""

import sys
from pathlib import Path

import torch
from models import build_tiled_prompts, load_model, run_backbone, run_encoder, save_golden
from models_build import tf


def main(directory: Path, out: Path) -> None:
    model_type = tf.AutoConfig.from_pretrained(directory).model_type
    prompt = {"text": "Describe this picture.", "pictures": ["90x131"]}
    if model_type == "siglip":
        model = tf.AutoModel.from_pretrained(directory, dtype=torch.float32)
        save_golden(out, {}, run_encoder(directory, model, ["90x131"]))
    elif model_type == "idefics3":
        save_golden(
            out, *run_backbone(*load_model(directory), build_tiled_prompts(prompt, 512, 64))
        )
    else:
        save_golden(out, *run_backbone(*load_model(directory), [prompt]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
