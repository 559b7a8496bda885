"""What Latent Sketchpad takes from a backbone: latents, and hidden states in generation."""

from typing import Any

import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2.functional import pil_to_tensor, resize


def compute_latents(inner: Any, inputs: Any) -> Any:
    """Returns the connector's normalized input, in the order of the tokens."""
    qwen = "image_grid_thw" in inputs
    connector = inner.visual.merger if qwen else inner.multi_modal_projector
    norm = connector.ln_q if qwen else connector.mm_soft_emb_norm
    outputs = []
    hook = norm.register_forward_hook(lambda _module, _in, out: outputs.append(out))
    embeddings = inner.get_image_features(**inputs).pooler_output
    hook.remove()
    if not qwen:
        return outputs[0].flatten(0, 1)
    # Qwen's norm sees tokens window by window. Each is known by its embedding.
    groups = outputs[0].view(-1, connector.hidden_size)
    return groups[torch.cdist(torch.cat(embeddings), connector.mlp(groups)).argmin(1)]


@torch.no_grad()
def run_image_generation(
    model: Any, processor: Any, images: list[Any]
) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    """Reads one image and then generates another, with causal attention throughout."""
    config, qwen = model.config, model.config.model_type == "qwen2_5_vl"
    if qwen:
        rows, cols = 3, 5
        start, end = config.vision_start_token_id, config.vision_end_token_id
    else:
        rows, cols = 2, 2
        start, end = config.boi_token_id, config.eoi_token_id
    size = [8 * rows, 8 * cols]
    resized = [resize(pil_to_tensor(p), size, InterpolationMode.BICUBIC) for p in images]
    inputs = processor.image_processor(resized, return_tensors="pt")
    inputs.pop("num_crops", None)
    image_ids = [start, *[config.image_token_id] * (rows * cols), end]
    ids = torch.tensor([[70, *image_ids, 71, 72, *image_ids]])
    types = {"mm_token_type_ids": (ids == config.image_token_id).int()} if qwen else {}
    states = model.model(input_ids=ids, **inputs, **types).last_hidden_state[0]
    return {"grid": {"rows": rows, "cols": cols}, "drawn": ids[0].tolist()}, {
        "latents": compute_latents(model.model, inputs).clone(),
        "drawn": states[-len(image_ids) :].clone(),
    }
