"""Latent Sketchpad's vision head in PyTorch, and its golden file.

    python scripts/golden/perceiver.py decoders/sketchpad/perceiver/testdata/perceiver.safetensors

The head takes a batch of equal shapes and has no cache, so that it shares no
shortcut with the Go code.
"""

import sys
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn


@dataclass
class Config:
    input: int  # the language model's width
    width: int
    rows: int  # for each token
    heads: int
    prefix: int
    positions: int = 32768
    cross_layers: int = 2
    self_layers: int = 8


def apply_rope(x: Tensor, positions: Tensor) -> Tensor:
    """Rotates the first elements of each head of x, [batch, heads, rows, size]."""
    size = x.shape[-1]
    half = min(size, max(32, size // 2)) // 2
    angles = positions[:, None] * (1 / 10000 ** (torch.arange(half) / half))
    cos, sin = angles.cos(), angles.sin()
    a, b, rest = x[..., :half], x[..., half : 2 * half], x[..., 2 * half :]
    return torch.cat([a * cos - b * sin, b * cos + a * sin, rest], dim=-1)


def compute_attention(q: Tensor, k: Tensor, v: Tensor, positions: Tensor, heads: int) -> Tensor:
    """The queries belong to the last keys. Each attends to the keys up to its own."""
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
    own = positions[-q.shape[2] :]
    mask = positions <= own[:, None] if len(own) < len(positions) else None
    y = F.scaled_dot_product_attention(
        apply_rope(q, own), apply_rope(k, positions), v, mask, is_causal=mask is None
    )
    return y.transpose(1, 2).flatten(2)


class CrossAttention(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.heads = c.heads
        self.norm = nn.LayerNorm(c.width)
        self.context_norm = nn.LayerNorm(c.width)
        self.to_q = nn.Linear(c.width, c.width, bias=False)
        self.to_kv = nn.Linear(c.width, 2 * c.width, bias=False)
        self.to_out = nn.Linear(c.width, c.width)

    def forward(self, x: Tensor, context: Tensor, positions: Tensor) -> Tensor:
        u = self.norm(x)
        k, v = self.to_kv(torch.cat([self.context_norm(context), u], 1)).chunk(2, -1)
        y: Tensor = self.to_out(compute_attention(self.to_q(u), k, v, positions, self.heads))
        return y


class SelfAttention(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.heads = c.heads
        self.norm = nn.LayerNorm(c.width)
        self.to_qkv = nn.Linear(c.width, 3 * c.width, bias=False)
        self.to_out = nn.Linear(c.width, c.width, bias=False)

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        q, k, v = self.to_qkv(self.norm(x)).chunk(3, -1)
        y: Tensor = self.to_out(compute_attention(q, k, v, positions, self.heads))
        return y


def build_block(attention: nn.Module, d: int) -> nn.ModuleList:
    up, down = nn.Linear(d, 4 * d, bias=False), nn.Linear(4 * d, d, bias=False)
    ff = nn.Sequential(nn.LayerNorm(d), up, nn.GELU(), nn.Identity(), down)
    return nn.ModuleList([attention, ff])


class Perceiver(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.prefix = c.prefix
        self.pos_emb = nn.Embedding(c.positions, c.width)
        cross = [build_block(CrossAttention(c), c.width) for _ in range(c.cross_layers)]
        own = [build_block(SelfAttention(c), c.width) for _ in range(c.self_layers)]
        self.perceive_layers, self.layers = nn.ModuleList(cross), nn.ModuleList(own)
        self.cross, self.own = cross, own

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        m = context.shape[1]
        positions = torch.arange(self.prefix - m, self.prefix + x.shape[1])
        context = context + self.pos_emb(positions[:m])
        x = x + self.pos_emb(positions[m:])
        for attention, ff in self.cross:
            x = x + attention(x, context, positions)
            x = x + ff(x)
        for attention, ff in self.own:
            x = x + attention(x, positions[m:])
            x = x + ff(x)
        hidden: Tensor = x
        return hidden


class Head(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config = c
        self.mlp = nn.Sequential(
            nn.Linear(c.input, c.input), nn.GELU(), nn.Linear(c.input, c.rows * c.width)
        )
        self.perceiver = Perceiver(c)

    def forward(self, hidden: Tensor, context: Tensor) -> Tensor:
        """Takes [batch, tokens, input] twice. Returns [batch, tokens, rows * width]."""
        x, g = (
            self.mlp(t).unflatten(-1, (self.config.rows, -1)).flatten(1, 2)
            for t in (hidden, context)
        )
        y: Tensor = self.perceiver(x, g)
        return y.reshape(*hidden.shape[:2], -1)


# Each span's tokens, and its rows of the context: two of one sequence, and one
# with no earlier image.
SPANS = [(4, 0, 4), (4, 0, 8), (3, 8, 8)]


def main(path: str) -> None:
    torch.manual_seed(0)
    # One head of 36, so that 32 of its elements rotate and 4 do not.
    head = Head(Config(10, 36, 2, 1, 20, positions=30, self_layers=2))
    for p in head.parameters():  # exact in float16, which halves the file
        p.data = (p.data + 0.1 * torch.randn_like(p)).half().float()
    hidden = torch.randn(11, 10, requires_grad=True)
    context = torch.randn(8, 10, requires_grad=True)
    features = torch.cat(
        [
            head(rows[None], context[None, start:end])[0]
            for rows, (_, start, end) in zip(
                hidden.split([s[0] for s in SPANS]), SPANS, strict=True
            )
        ]
    )
    grad = torch.randn_like(features)
    features.backward(grad)

    tensors = {"hidden": hidden, "context": context, "features": features}
    tensors["grad.features"] = grad
    for name, t in [("hidden", hidden), ("context", context), *head.named_parameters()]:
        assert t.grad is not None
        tensors.setdefault(name, t.half())
        tensors["grad." + name] = t.grad
    save_file({name: t.detach() for name, t in tensors.items()}, path)


if __name__ == "__main__":
    main(sys.argv[1])
