"""The PyTorch baseline for the vision head.

Training uses SDPA. Decoding adds a preallocated KV cache, and RoPE tables.
"""

import json
import time
from typing import Any

import perceiver
import torch
import torch.nn.functional as F
from timing import Result, Workload, compute_checksums
from torch import Tensor

CONTEXT_IMAGES = 32  # that the prefix holds


def time_training(w: Workload, head: Any, hidden: Tensor, context: Tensor, grad: Tensor) -> Result:
    forward = torch.compile(head) if w.compiled else head

    def step() -> list[float]:
        head.zero_grad()
        x, g = hidden.detach().requires_grad_(), context.detach().requires_grad_()
        with w.autocast():
            features = forward(x, g)
        features.backward(grad)
        assert x.grad is not None
        return compute_checksums(features) + compute_checksums(x.grad)

    return w.time_repeats(step)


class HeadGenerator:
    """Generates images of `tokens` tokens, after a context of the same length."""

    def __init__(self, head: Any, context: Tensor) -> None:
        c, (batch, tokens, _) = head.config, context.shape
        self.head, self.heads, self.tokens = head, c.heads, tokens
        size = c.width // c.heads
        self.half = min(size, max(32, size // 2)) // 2
        positions = torch.arange(c.prefix - tokens, c.prefix + tokens)
        angles = positions[:, None] * (1 / 10000 ** (torch.arange(self.half) / self.half))
        self.cos, self.sin = angles.cos().to(context.dtype), angles.sin().to(context.dtype)
        self.table = head.perceiver.pos_emb(positions)
        blocks = c.cross_layers + c.self_layers
        self.cache = context.new_empty(blocks, 2, batch, c.heads, 2 * tokens, size)
        g = head.mlp(context) + self.table[:tokens]
        for i, (attention, _) in enumerate(head.perceiver.cross):
            k, v = self.split_heads(attention.to_kv(attention.context_norm(g)), 2)
            self.cache[i, 0, :, :, :tokens] = self.apply_rope(k, slice(tokens))
            self.cache[i, 1, :, :, :tokens] = v

    def split_heads(self, x: Tensor, parts: int) -> Any:
        return torch.unflatten(x, -1, (parts, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def apply_rope(self, x: Tensor, position: int | slice) -> Tensor:
        a, b, rest = x.tensor_split([self.half, 2 * self.half], -1)
        cos, sin = self.cos[position], self.sin[position]
        return torch.cat([a * cos - b * sin, b * cos + a * sin, rest], -1)

    def predict_features(self, hidden: Tensor, token: int) -> Any:
        position, body = self.tokens + token, self.head.perceiver
        x = self.head.mlp(hidden) + self.table[position]
        for i, (attention, ff) in enumerate(body.cross + body.own):
            u, cross = attention.norm(x), i < len(body.cross)
            if cross:
                qkv = self.split_heads(torch.cat([attention.to_q(u), attention.to_kv(u)], -1), 3)
            else:
                qkv = self.split_heads(attention.to_qkv(u), 3)
            q, k = self.apply_rope(qkv[:2], position)
            keys, values = self.cache[i, :, :, :, 0 if cross else self.tokens : position + 1]
            keys[:, :, -1:], values[:, :, -1:] = k, qkv[2]
            y = F.scaled_dot_product_attention(q, keys, values)
            x = x + attention.to_out(y.transpose(1, 2).flatten(2))
            x = x + ff(x)
        return x


def time_decoding(w: Workload, head: Any, hidden: Tensor, context: Tensor) -> Result:
    """Times each image's tokens after the first, which also reads the context."""
    result: Result = {"seconds": [], "outputs": []}
    first, *rest = torch.split(hidden[:, : w.work["response"]], 1, 1)
    for _ in w.get_repeat_range():
        generator = HeadGenerator(head, context)
        features = [generator.predict_features(first, 0)]
        start = time.perf_counter()
        features += [generator.predict_features(row, token) for token, row in enumerate(rest, 1)]
        result["seconds"].append((time.perf_counter() - start) / len(rest))
        result["outputs"] = compute_checksums(torch.stack(features))
    return result


def main() -> None:
    w = Workload()
    work = w.work
    prefix = CONTEXT_IMAGES * work["grid"] ** 2
    with torch.device("meta"):
        head = perceiver.Head(
            perceiver.Config(work["input"], work["hidden_size"], 1, work["heads"], prefix)
        )
    head.load_state_dict(w.load_tensors("head"), assign=True)
    inputs = w.load_tensors("inputs")
    hidden, context, grad = (
        torch.unflatten(inputs[name], 0, (work["batch"], -1))
        for name in ("hidden", "context", "grad")
    )
    if not work["response"]:
        result = time_training(w, head, hidden, context, grad)
    else:
        head.to(w.dtype)
        with torch.inference_mode():
            result = time_decoding(w, head, hidden.to(w.dtype), context.to(w.dtype))
    print(json.dumps(result))


if __name__ == "__main__":
    main()
