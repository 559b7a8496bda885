"""An encoder plugin for the vision models of transformers.

It takes what AutoModel and AutoImageProcessor load: transformers such as ViT, DINOv2
and Swin, convolutional networks such as ResNet, and the towers of CLIP and SigLIP.
"""

# Parts of transformers have no annotations.
# mypy: allow-untyped-calls

import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from sketchlab import Encoder, Features, Picture, host_device, option, serve

BATCH_SIZE = 16  # images per forward pass, which bounds the memory
FILE_PATTERNS = ["*.json", "*.safetensors"]


@dataclass
class VisionEncoder(Encoder):
    source: str = option("facebook/dinov2-small", "a directory or a Hub id")
    device: str = option("", "where PyTorch runs the model, if not where the host runs")

    def __post_init__(self) -> None:
        self.device = self.device or host_device()
        transformers.logging.disable_progress_bar()
        self.model_dir = Path(self.source)
        if not self.model_dir.is_dir():
            snapshot = snapshot_download(self.source, allow_patterns=FILE_PATTERNS)
            self.model_dir = Path(snapshot)
        self.processor = transformers.AutoImageProcessor.from_pretrained(self.model_dir)
        model = transformers.AutoModel.from_pretrained(self.model_dir, dtype=torch.float32)
        self.model = getattr(model, "vision_model", model).to(self.device)

    def weight_files(self) -> list[Path]:
        """Tie cached features to the content of the weights and their settings."""
        return sorted(path for pattern in FILE_PATTERNS for path in self.model_dir.glob(pattern))

    def encode(self, pictures: list[Picture]) -> list[Features]:
        features = []
        for start in range(0, len(pictures), BATCH_SIZE):
            prepared = map(self.preprocess, pictures[start : start + BATCH_SIZE])
            # Padding to one size would make an image's features depend on its batch.
            for _, batch in itertools.groupby(prepared, lambda pixels: pixels.shape):
                features += self.forward(torch.cat(list(batch)))
        return features

    def preprocess(self, image: Picture) -> torch.Tensor:
        inputs = self.processor(images=Image.fromarray(image), return_tensors="pt")
        pixels: torch.Tensor = inputs["pixel_values"]
        return pixels

    def forward(self, pixels: torch.Tensor) -> list[Features]:
        with torch.inference_mode():
            hidden = self.model(pixels.to(self.device)).last_hidden_state.cpu()
        if hidden.ndim == 4:  # feature maps, [images, channels, rows, cols]
            return [Features(maps.permute(1, 2, 0).numpy()) for maps in hidden]

        rows, cols = self.infer_grid(pixels, hidden.shape[1])
        prefix_length = hidden.shape[1] - rows * cols  # class token and registers
        return [
            Features(
                tokens=tokens[prefix_length:].reshape(rows, cols, -1),
                summary=tokens[0] if prefix_length else None,
            )
            for tokens in hidden.numpy()
        ]

    def infer_grid(self, pixels: torch.Tensor, token_count: int) -> tuple[int, int]:
        height, width = pixels.shape[-2:]
        if height == width:  # for any stride: Swin's differs from its patch size
            return math.isqrt(token_count), math.isqrt(token_count)
        patch = self.model.config.patch_size
        return height // patch, width // patch


if __name__ == "__main__":
    serve(
        VisionEncoder,
        name="transformers",
        version="1",
        help="the last hidden state of a transformers vision model",
    )
