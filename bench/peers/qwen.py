"""Loads transformers' models, builds their prompts and trains them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from timing import Workload
from tokenizers import Tokenizer
from torch import Tensor

# Accessed here, outside the timings, since transformers imports models lazily.
tf: Any = transformers
Qwen, QwenImages = tf.Qwen2_5_VLForConditionalGeneration, tf.Qwen2VLImageProcessor
VITS = {
    "siglip2": (tf.SiglipVisionModel, tf.SiglipImageProcessor),
    "clip": (tf.CLIPVisionModel, tf.CLIPImageProcessor),
}
tf.utils.logging.disable_progress_bar()

# The token IDs that package randommodel assigns.
STOP, IMAGE, LATENT, START, END = 257, 260, 261, 262, 263


def load_model(
    w: Workload, dtype: torch.dtype, name: str = "model", model_class: Any = Qwen
) -> Any:
    model = model_class.from_pretrained(w.directory / name, dtype=dtype, attn_implementation="sdpa")
    return model.to(w.device)


def compile_layers(layers: Iterable[Any]) -> None:
    """Identical layers reuse compiled code, so compile time does not depend on the depth."""
    for layer in layers:
        layer.compile()


class Encoder:
    """A frozen vision tower, from an image file to its features."""

    def __init__(self, w: Workload, plugin: str, name: str = "encoder") -> None:
        model_class, processor = VITS.get(plugin, (Qwen, QwenImages))
        self.plugin, self.processor = plugin, processor.from_pretrained(w.directory / name)
        self.model = load_model(w, w.dtype, name, model_class)
        if model_class is Qwen:
            self.model = self.model.model.visual
        if w.compiled:
            compile_layers(self.model.blocks if model_class is Qwen else self.model.encoder.layers)

    @torch.no_grad()
    def __call__(self, path: Path) -> Tensor:
        """Returns [rows, cols, hidden_size]."""
        inputs = self.processor(Image.open(path), return_tensors="pt").to(self.model.device)
        pixels = inputs.pixel_values.to(self.model.dtype)
        if self.plugin == "qwenvit":
            features = self.model(pixels, inputs.image_grid_thw).pooler_output
            rows = int(inputs.image_grid_thw[0, 1]) // 2
        else:
            features = self.model(pixels).last_hidden_state[0, int(self.plugin == "clip") :]
            rows = round(len(features) ** 0.5)
        return torch.unflatten(features, 0, (rows, -1))


@dataclass
class Prompt:
    embeddings: Tensor  # [tokens, hidden_size]
    positions: Tensor  # [3, tokens]
    last_token: int


def build_text_prompt(model: Any, ids: Tensor) -> Prompt:
    positions = torch.arange(len(ids), device=ids.device).expand(3, -1)
    return Prompt(model.get_input_embeddings()(ids), positions, int(ids[-1]))


def load_tokenizer(w: Workload) -> Any:
    return Tokenizer.from_file(str(w.directory / "model" / "tokenizer.json"))


def build_image_prompt(
    model: Any, tokenizer: Any, image: Tensor, text: str
) -> tuple[Prompt, Tensor]:
    """Returns the prompt of an image and the text after it, and its token IDs."""
    rows, cols, _ = image.shape
    before, *after = tokenizer.encode(f"<|vision_start|><|vision_end|>{text}").ids
    ids = torch.tensor([before, *[IMAGE] * (rows * cols), *after], device=image.device)
    embeddings = model.get_input_embeddings()(ids)
    embeddings[1 : 1 + rows * cols] = image.flatten(0, 1)
    grid = torch.cartesian_prod(torch.arange(1), torch.arange(rows), torch.arange(cols)).T
    rest = torch.arange(len(after)).expand(3, -1) + max(rows, cols)
    positions = torch.cat([grid[:, :1], 1 + grid, 1 + rest], 1)
    return Prompt(embeddings, positions.to(image.device), after[-1]), ids


def load_trainable_model(w: Workload) -> Any:
    """Returns the model to train. The recipe uses gradient checkpointing."""
    model = load_model(w, torch.float32).train()
    if w.recipe:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if w.compiled:
        compile_layers(model.model.language_model.layers)
    model.model.visual.requires_grad_(False)
    return model


def create_adamw(*learning_rates: tuple[Any, float]) -> torch.optim.AdamW:
    """Takes modules and their learning rates. Only matrices have weight decay."""
    groups = [
        {
            "params": [
                p for p in module.parameters() if p.requires_grad and (p.ndim > 1) == matrix
            ],
            "lr": learning_rate,
            "weight_decay": 0.1 * matrix,
        }
        for module, learning_rate in learning_rates
        for matrix in (True, False)
    ]
    return torch.optim.AdamW(groups, fused=True)


def step_optimizer(optimizer: torch.optim.AdamW) -> None:
    params = [p for group in optimizer.param_groups for p in group["params"]]
    torch.nn.utils.clip_grad_norm_(params, 1.0, foreach=True)
    optimizer.step()
    optimizer.zero_grad()
