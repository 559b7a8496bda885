"""Write the outputs of transformers' DINOv2 for some images.

    dinov2.py                 rebuilds the tiny model and its golden file
    dinov2.py SOURCE OUT      writes the golden file of another checkpoint

A tensor is named SIZE/IMAGE, where SIZE is the option of the example plugin.
"""

# Parts of transformers have no annotations.
# mypy: allow-untyped-calls

import sys
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoImageProcessor, BitImageProcessor, Dinov2Config, Dinov2Model

ROOT = Path(__file__).resolve().parents[2]
IMAGES = ["37x23.png", "90x131.png"]


def build_tiny(directory: Path) -> None:
    """Save a model whose grid of positions, 5 a side, shrinks to 3 or grows to 7."""
    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=16,
        mlp_ratio=2,
        num_hidden_layers=2,
        num_attention_heads=2,
        image_size=20,
        patch_size=4,
    )
    model = Dinov2Model(config)
    for parameter in model.parameters():  # so that no norm or layer scale is the identity
        torch.nn.init.normal_(parameter, std=0.3)
    model.save_pretrained(directory)
    BitImageProcessor(
        size={"shortest_edge": 15}, crop_size={"height": 12, "width": 12}
    ).save_pretrained(directory)


def write_golden(source: str, out: Path) -> None:
    model, processor = (
        Dinov2Model.from_pretrained(source),
        AutoImageProcessor.from_pretrained(source),
    )
    side = 7 * model.config.patch_size
    overrides = {0: {}, side: {"size": {"height": side, "width": side}, "do_center_crop": False}}
    tensors = {}
    for size, settings in overrides.items():
        for name in IMAGES:
            image = Image.open(ROOT / "testdata/models/pictures" / name).convert("RGB")
            with torch.no_grad():
                output = model(**processor(images=image, return_tensors="pt", **settings))
            tensors[f"{size}/{name}"] = output.last_hidden_state[0]
    save_file(tensors, out)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_golden(sys.argv[1], Path(sys.argv[2]))
    else:
        testdata = ROOT / "examples/plugins/dinov2/testdata"
        build_tiny(testdata / "tiny")
        write_golden(str(testdata / "tiny"), testdata / "golden.safetensors")
