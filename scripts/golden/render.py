"""Writes the sketch decoder's test data: a small AutoencoderKL from diffusers, a
checkpoint in the authors' layout, and what PyTorch makes of them.

    python scripts/golden/render.py
"""

from collections import OrderedDict
from pathlib import Path
from typing import Any

import aligner
import diffusers
import torch
from safetensors.torch import save_file
from torch import Tensor

ROOT = Path(__file__).resolve().parents[2] / "decoders/sketchpad/render/testdata"
KL_WEIGHT = 0.01

Tensors = dict[str, Tensor]


def flatten_pixels(x: Tensor) -> Tensor:
    """Gives each pixel of [batch, channels, height, width, ...] a row."""
    return x.movedim(1, 3).flatten(0, 2).flatten(1)


def perturb_weights(model: Any) -> Any:
    """Moves norms and biases off their initial values, which would hide a swap."""
    for p in model.parameters():
        p.data += 0.1 * torch.randn_like(p)
    return model


def compute_gradients(part: str, model: Any, terms: Tensors) -> Tensors:
    names, params = zip(*model.named_parameters(), strict=True)
    grads = torch.autograd.grad(torch.stack(list(terms.values())).sum(), params)
    found = {f"{part}.grad.{name}": grad for name, grad in zip(names, grads, strict=True)}
    return found | {f"{part}.{name}": term for name, term in terms.items()}


def write_checkpoint(net: Any, vae: Any) -> None:
    state = dict(net.state_dict())
    for name, layer in [("conv_out", vae.encoder.conv_out), ("quant_conv", vae.quant_conv)]:
        state |= {f"{name}.{key}": t for key, t in layer.state_dict().items()}
    checkpoint = {
        "epoch": 3,
        "pytorch-lightning_version": "2.5.0",
        "state_dict": OrderedDict(("aligner_net." + name, t) for name, t in state.items()),
        "optimizer_states": [{"state": {0: {"step": torch.tensor(7.0)}}, "betas": (0.9, 0.999)}],
    }
    torch.save(checkpoint, ROOT / "decoder.ckpt")


def compute_latent_loss_edge_cases() -> Tensors:
    """L_latent where the likelihood is under its floor, and where variances are clamped."""
    found: Tensors = {}
    for name, miss in [("near", 0.0), ("far", 1.0)]:
        truth = torch.randn(1, 4, 3, 3)
        truth[:, 2:] -= 6
        predicted = truth + 0.01 * torch.randn_like(truth)
        predicted[:, :2] += miss
        predicted[0, 2, 0, :2] = torch.tensor([-13.0, -40.0])
        truth[0, 2, 0, :2] = -13.0
        noise = torch.randn(1, 2, 3, 3, 2)
        loss = aligner.compute_latent_loss(predicted.requires_grad_(), truth, noise[..., 1])
        (grad,) = torch.autograd.grad(loss, predicted)
        maps = {"predicted": predicted, "truth": truth, "noise": noise, "grad": grad}
        found |= {f"{name}.{key}": flatten_pixels(t) for key, t in maps.items()} | {
            f"{name}.loss": loss
        }
    return found


def main() -> None:
    torch.manual_seed(0)
    kind: Any = diffusers.AutoencoderKL
    vae = kind(
        down_block_types=["DownEncoderBlock2D"] * 3,
        up_block_types=["UpDecoderBlock2D"] * 3,
        block_out_channels=[4, 6, 8],
        latent_channels=2,
        norm_num_groups=2,
    )
    perturb_weights(vae).save_pretrained(ROOT / "vae")
    net = perturb_weights(aligner.AlignerNet(aligner.Config(6, 25, 8, 2, 2, 12, positions=18)))
    write_checkpoint(net, vae)

    # Two images of 20 by 20, on white and on black, each as 2 by 2 tokens of 4 latents.
    backgrounds = torch.tensor([1.0, -1.0])
    levels = (127.5 * (backgrounds + 1))[:, None, None, None].repeat(1, 3, 20, 20)
    levels[:, :, 3:12, 5:18] = torch.randint(256, (2, 3, 9, 13))
    pixels, latents, noise = levels / 127.5 - 1, torch.randn(2, 16, 6), torch.randn(2, 2, 5, 5, 2)
    features = net(latents)
    posterior = vae.encode(pixels).latent_dist
    maps = {
        "levels": levels,
        "noise": noise,
        "features": features,
        "moments": posterior.parameters,
        "decoded": vae.decode(aligner.compute_moments(vae, features)[:, :2]).sample,
    }
    golden = {name: flatten_pixels(t) for name, t in maps.items()} | {
        "latents": latents.flatten(0, 1)
    }

    terms = aligner.compute_losses(vae, features, pixels, backgrounds, noise)
    golden |= compute_gradients("sketch_decoder", net, terms)
    decoded = vae.decode(posterior.mean + posterior.std * noise[..., 0]).sample
    terms = {
        "reconstruction": aligner.compute_reconstruction_loss(decoded, pixels, backgrounds),
        "kl": KL_WEIGHT * posterior.kl().sum() / posterior.mean.numel(),
    }
    golden |= compute_gradients("vae", vae, terms) | compute_latent_loss_edge_cases()
    save_file({k: t.detach().contiguous() for k, t in golden.items()}, ROOT / "golden.safetensors")


if __name__ == "__main__":
    main()
