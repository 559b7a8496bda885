"""Latent Sketchpad's AlignerNet and its three losses in PyTorch, as its authors define them."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


@dataclass
class Config:
    latent_width: int
    queries: int
    width: int
    layers: int
    heads: int
    mlp: int
    positions: int


class Attention(nn.Module):
    def __init__(self, c: Config, inner_norm: bool) -> None:
        super().__init__()
        self.heads = c.heads
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            nn.Linear(c.width, c.width) for _ in range(4)
        )
        self.inner_attn_ln = nn.LayerNorm(c.width) if inner_norm else nn.Identity()

    def forward(self, x: Tensor, memory: Tensor) -> Any:
        q, k, v = (
            t.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for t in (self.q_proj(x), self.k_proj(memory), self.v_proj(memory))
        )
        y = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return self.out_proj(self.inner_attn_ln(y))


class FeedForward(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(c.width, c.mlp), nn.Linear(c.mlp, c.width)
        self.ffn_layernorm = nn.LayerNorm(c.mlp)

    def forward(self, x: Tensor) -> Any:
        return self.fc2(self.ffn_layernorm(F.gelu(self.fc1(x))))


class Layer(nn.Module):
    def __init__(self, c: Config, cross: bool) -> None:
        super().__init__()
        self.self_attn_layer_norm, self.self_attn = nn.LayerNorm(c.width), Attention(c, True)
        if cross:
            self.encoder_attn_layer_norm = nn.LayerNorm(c.width)
            self.encoder_attn = Attention(c, False)
        self.final_layer_norm, self.ffn = nn.LayerNorm(c.width), FeedForward(c)

    def forward(self, x: Tensor, memory: Tensor | None) -> Any:
        h = self.self_attn_layer_norm(x)
        x = x + self.self_attn(h, h)
        if memory is not None:
            x = x + self.encoder_attn(self.encoder_attn_layer_norm(x), memory)
        return x + self.ffn(self.final_layer_norm(x))


class Stack(nn.Module):
    def __init__(self, c: Config, decoder: bool) -> None:
        super().__init__()
        if not decoder:
            self.embed_tokens = nn.Linear(c.latent_width, c.width)
            self.embed_positions = nn.Embedding(c.positions, c.width)
        self.layers = nn.ModuleList(Layer(c, decoder) for _ in range(c.layers))
        self.layer_norm = nn.LayerNorm(c.width)

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Any:
        if memory is None:
            x = self.embed_tokens(x) + self.embed_positions(torch.arange(x.shape[1]) + 2)
        for layer in self.layers:
            x = layer(x, memory)
        return self.layer_norm(x)


class AlignerNet(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.encoder_query = nn.Parameter(torch.randn(c.queries, c.width))
        self.encoder_proj, self.encoder = Stack(c, False), Stack(c, True)

    def forward(self, latents: Tensor) -> Any:
        """Takes [batch, latents, latent width]. Returns [batch, width, side, side]."""
        queries = self.encoder_query.expand(len(latents), -1, -1)
        features = self.encoder(queries, self.encoder_proj(latents))
        return features.unflatten(1, (round(features.shape[1] ** 0.5), -1)).permute(0, 3, 1, 2)


def compute_true_features(vae: Any, pixels: Tensor) -> Any:
    """Runs an AutoencoderKL's encoder up to conv_out."""
    x = vae.encoder.conv_in(pixels)
    for block in [*vae.encoder.down_blocks, vae.encoder.mid_block]:
        x = block(x)
    return F.silu(vae.encoder.conv_norm_out(x))


def compute_moments(vae: Any, features: Tensor) -> Any:
    return vae.quant_conv(vae.encoder.conv_out(features))


def split_moments(moments: Tensor) -> tuple[Tensor, Tensor]:
    mean, log_variance = moments.chunk(2, 1)
    return mean, (0.5 * log_variance.clamp(-30, 20)).exp()


def compute_reconstruction_loss(decoded: Tensor, pixels: Tensor, backgrounds: Tensor) -> Tensor:
    e = decoded - pixels
    weighted = torch.where(e.abs() < 0.1, 1.0, 2.0) * e.square()
    foreground = 3 * (pixels != backgrounds[:, None, None, None]).any(1).sum()
    return weighted.sum() / torch.where(foreground > 1, foreground, weighted.numel())


def compute_latent_loss(predicted: Tensor, truth: Tensor, noise: Tensor) -> Tensor:
    (mean, deviation), (true_mean, true_deviation) = split_moments(predicted), split_moments(truth)
    variance = deviation.square().clamp(min=1e-5)
    miss = mean - (true_mean + true_deviation * noise)
    surprise = (0.5 * (variance.log() + miss.square() / variance)).mean()
    return surprise.clamp(min=0) + F.mse_loss(deviation, true_deviation)


def compute_losses(
    vae: Any, features: Tensor, pixels: Tensor, backgrounds: Tensor, noise: Tensor
) -> dict[str, Tensor]:
    """noise is [batch, channels, side, side, 2]: for the prediction, and for the truth."""
    with torch.no_grad():
        target = compute_true_features(vae, pixels)
        truth = compute_moments(vae, target)
    predicted = compute_moments(vae, features)
    mean, deviation = split_moments(predicted)
    decoded = vae.decode(mean + deviation * noise[..., 0]).sample
    return {
        "reconstruction": compute_reconstruction_loss(decoded, pixels, backgrounds),
        "latent": compute_latent_loss(predicted, truth, noise[..., 1]),
        "embedding": F.mse_loss(features, target),
    }
