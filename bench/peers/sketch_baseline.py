"""The PyTorch baseline for the sketch decoder.

The VAE is diffusers'. Attention is SDPA, and Adam is fused.
"""

import json
from typing import Any

import aligner
import diffusers
import torch
from timing import Result, Workload, compute_checksums
from torch import Tensor


def get_memory_format(w: Workload) -> torch.memory_format:
    return torch.channels_last if "channels_last" in w.settings else torch.contiguous_format


def load_vae(w: Workload) -> Any:
    model_class: Any = diffusers.AutoencoderKL
    config = w.work["vae"]
    levels = len(config["block_out_channels"])
    vae = model_class(
        down_block_types=["DownEncoderBlock2D"] * levels,
        up_block_types=["UpDecoderBlock2D"] * levels,
        **config,
    )
    vae.load_state_dict(w.load_tensors("diffusion_pytorch_model"))
    return vae.eval().requires_grad_(False).to(memory_format=get_memory_format(w))


def to_feature_maps(w: Workload, rows: Tensor, side: int) -> Tensor:
    """Converts one row per pixel to [batch, channels, side, side]."""
    x = rows.reshape(w.work["batch"], side, side, -1).permute(0, 3, 1, 2)
    return x.contiguous(memory_format=get_memory_format(w))


def time_decoding(w: Workload, vae: Any, side: int) -> Result:
    z = to_feature_maps(w, w.load_tensors("inputs")["z"], side)
    run = torch.compile(vae.decode) if w.compiled else vae.decode
    with torch.no_grad():
        return w.time_repeats(lambda: compute_checksums(run(z).sample.permute(0, 2, 3, 1)))


def time_training(w: Workload, vae: Any, side: int) -> Result:
    work, state, inputs = w.work, w.load_tensors("aligner"), w.load_tensors("inputs")
    positions, hidden_size = state["encoder_proj.embed_positions.weight"].shape
    sizes = work["layers"], work["heads"], work["intermediate_size"], positions
    net = aligner.AlignerNet(aligner.Config(work["latent_size"], side * side, hidden_size, *sizes))
    net.load_state_dict(state, assign=True)
    optimizer = torch.optim.Adam(net.parameters(), lr=1e-4, fused=True)

    pixels = to_feature_maps(w, inputs["levels"], work["side"]) / 127.5 - 1
    latents = torch.unflatten(inputs["latents"], 0, (work["batch"], -1))
    noise = torch.stack([to_feature_maps(w, samples, side) for samples in inputs["noise"].T], -1)
    white = torch.ones(work["batch"])

    def compute_loss() -> Any:
        features = net(latents).contiguous(memory_format=get_memory_format(w))
        return sum(aligner.compute_losses(vae, features, pixels, white, noise).values())

    forward = torch.compile(compute_loss) if w.compiled else compute_loss

    def step() -> list[float]:
        loss = forward()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        return [loss.item()]

    return w.time_repeats(step)


def main() -> None:
    w = Workload()
    side = w.work["side"] >> (len(w.work["vae"]["block_out_channels"]) - 1)
    run = time_training if "preset" in w.work else time_decoding
    print(json.dumps(run(w, load_vae(w), side)))


if __name__ == "__main__":
    main()
