"""Two ways to run the language model with a KV cache: the recipe's and the tuned one."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import torch
import torch.nn.functional as F
from qwen import Prompt, tf
from timing import Workload
from torch import Tensor

MAX_PREFILL_TOKENS = 2048  # the maximum in one prefill pass over several prompts
PACKED_ROWS = 64  # only a hint


class EagerRunner:
    """transformers' own forward pass and KV cache, for one sequence."""

    def __init__(self, model: Any) -> None:
        self.body, self.head = model.model.language_model, model.lm_head

    def prefill(self, prompts: list[Prompt], max_steps: int) -> Any:
        (prompt,) = prompts
        self.cache = tf.DynamicCache(config=self.body.config)
        self.position = prompt.positions[:, -1:]
        return self.forward_tokens(prompt.embeddings, prompt.positions)

    def step(self, x: Tensor) -> Any:
        self.position = self.position + 1
        return self.forward_tokens(x, self.position)

    def forward_tokens(self, x: Tensor, positions: Tensor) -> Any:
        out = self.body(
            inputs_embeds=x[None], position_ids=positions[:, None], past_key_values=self.cache
        )
        return out.last_hidden_state[:, -1]

    def move_rows(self, to: list[int], source: list[int], rows: int) -> None:
        raise AssertionError("move_rows needs a batch of more than one sequence")


def fuse_linear(w: Workload, *layers: Any) -> Callable[..., Tensor]:
    """Fuses layers that have the same input. oneDNN's packed weights are fastest for few rows."""
    weight = torch.cat([layer.weight for layer in layers]) if layers[1:] else layers[0].weight
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
    if "packed" not in w.settings:
        return lambda x: F.linear(x, weight, bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, PACKED_ROWS)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")


class Layer:
    """A transformer block, split into the parts before and after attention."""

    def __init__(self, w: Workload, block: Any) -> None:
        a, mlp = block.self_attn, block.mlp
        self.heads, self.kv_heads = a.num_heads, a.num_key_value_heads
        self.norms = block.input_layernorm.weight, block.post_attention_layernorm.weight
        self.qkv, self.out = fuse_linear(w, a.q_proj, a.k_proj, a.v_proj), fuse_linear(w, a.o_proj)
        self.gate_up, self.down = (
            fuse_linear(w, mlp.gate_proj, mlp.up_proj),
            fuse_linear(w, mlp.down_proj),
        )

    def project_qkv(self, x: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns queries, keys and values, each [rows, heads, size]."""
        qkv = self.qkv(apply_rms_norm(x, self.norms[0])).view(len(x), -1, cos.shape[-1])
        qk, v = qkv[:, : -self.kv_heads], qkv[:, -self.kv_heads :]
        qk = torch.addcmul(qk * cos, qk.roll(cos.shape[-1] // 2, -1), sin)
        return qk[:, : self.heads], qk[:, self.heads :], v

    def project_output(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.out(attended.reshape(x.shape))
        gate, up = self.gate_up(apply_rms_norm(x, self.norms[1])).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


def apply_rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(x, weight.shape, weight, 1e-6)


class CUDAGraphFunction:
    """Replays a function as a CUDA graph. Its arguments must keep their shapes."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self.function, self.graph = function, torch.cuda.CUDAGraph()
        self.inputs: list[Tensor] = []

    def __call__(self, *tensors: Tensor, **constants: int) -> Tensor:
        if not self.inputs:
            self.inputs = [t.clone() for t in tensors]
            self.function(*self.inputs, **constants)  # libraries cannot initialize during capture
            with torch.cuda.graph(self.graph):
                self.output = self.function(*self.inputs, **constants)
        for static_input, tensor in zip(self.inputs, tensors, strict=True):
            static_input.copy_(tensor)
        self.graph.replay()
        return self.output


class TunedRunner:
    """The same model without transformers' overhead.

    Prompts are packed, the KV cache is preallocated, rows need no left padding, and
    the query heads of a GQA group attend in one call.
    """

    def __init__(self, w: Workload, model: Any) -> None:
        self.body = model.model.language_model
        self.layers = [Layer(w, block) for block in self.body.layers]
        self.head = fuse_linear(w, model.lm_head)
        self.cache: list[tuple[Tensor, Tensor]] = []  # each [rows, heads, tokens, size]
        self.compiled, self.static = w.compiled, w.compiled or "graphed" in w.settings
        self.project_qkv: Callable[..., Any] = Layer.project_qkv
        self.project_output: Callable[..., Any] = Layer.project_output
        self.decode_step: Callable[..., Any] = self.decode_step_eagerly
        if w.compiled:
            self.project_qkv, self.project_output = (
                torch.compile(Layer.project_qkv),
                torch.compile(Layer.project_output),
            )
            # Either way, a step then makes no call to Python.
            gpu = w.device == "cuda"
            options: Any = {"triton.cudagraphs": True} if gpu else {"cpp_wrapper": True}
            self.decode_step = torch.compile(self.decode_step, options=options)
        elif self.static:
            self.decode_step = CUDAGraphFunction(self.decode_step)

    def compute_cos_sin(self, like: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Returns cos and sin, each [tokens, 1, size]. The first half of sin is negated."""
        cos, sin = (t[0, :, None] for t in self.body.rotary_emb(like, positions[:, None]))
        sin[..., : sin.shape[-1] // 2] *= -1
        return cos, sin

    def prefill(self, prompts: list[Prompt], max_steps: int) -> Tensor:
        """Returns each prompt's last hidden state, and reserves KV cache for max_steps steps."""
        like, lengths = prompts[0].embeddings, [len(p.embeddings) for p in prompts]
        self.max_length = max(lengths)
        attention = self.body.layers[0].self_attn
        shape = (
            len(prompts),
            attention.num_key_value_heads,
            self.max_length + max_steps,
            attention.head_dim,
        )
        if not self.cache or self.cache[0][0].shape != shape:
            self.cache = [(like.new_zeros(shape), like.new_zeros(shape)) for _ in self.layers]
            self.cache_indices = torch.arange(shape[2], device=like.device)
            self.cos, self.sin = self.compute_cos_sin(like, self.cache_indices.expand(3, -1))
            if self.compiled:
                for cache in chain(*self.cache):
                    torch._dynamo.mark_static_address(cache)
        self.lengths = torch.tensor(lengths, device=like.device)
        self.positions = torch.stack([p.positions[0, -1] + 1 for p in prompts])
        self.ragged = min(lengths) < self.max_length
        count = max(1, MAX_PREFILL_TOKENS // self.max_length)
        starts = range(0, len(prompts), count)
        return torch.cat(
            [self.forward_tokens(prompts[start : start + count], start) for start in starts]
        )

    def forward_tokens(self, prompts: list[Prompt], first: int) -> Tensor:
        x, lengths = (
            torch.cat([p.embeddings for p in prompts]),
            [len(p.embeddings) for p in prompts],
        )
        cos, sin = self.compute_cos_sin(x, torch.cat([p.positions for p in prompts], 1))
        for layer, (keys, values) in zip(self.layers, self.cache, strict=True):
            attended = []
            split = [
                t.transpose(0, 1)[None].split(lengths, 2)
                for t in self.project_qkv(layer, x, cos, sin)
            ]
            for row, (q, k, v) in enumerate(zip(*split, strict=True), first):
                keys[row, :, : k.shape[2]], values[row, :, : k.shape[2]] = k[0], v[0]
                y = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
                attended.append(y[0].transpose(0, 1))
            x = self.project_output(layer, x, torch.cat(attended))
        return apply_rms_norm(
            torch.stack([rows[-1] for rows in x.split(lengths)]), self.body.norm.weight
        )

    def step(self, x: Tensor) -> Any:
        """Decodes one token of each row. A static step attends to the whole cache, masked."""
        self.max_length += 1
        key_count = len(self.cache_indices) if self.static else self.max_length
        hidden = self.decode_step(x, self.lengths, self.positions, key_count=key_count)
        self.lengths, self.positions = self.lengths + 1, self.positions + 1
        return hidden.clone() if self.static else hidden  # a CUDA graph reuses its output

    def decode_step_eagerly(
        self, x: Tensor, lengths: Tensor, positions: Tensor, key_count: int
    ) -> Tensor:
        n, cos, sin = len(x), self.cos[positions], self.sin[positions]
        rows, mask = torch.arange(n, device=x.device), None
        if self.ragged or self.static:
            mask = torch.where(
                self.cache_indices[:key_count] <= lengths[:, None, None, None], 0, -torch.inf
            )
            mask = mask.to(x.dtype)
        for layer, (keys, values) in zip(self.layers, self.cache, strict=True):
            q, k, v = layer.project_qkv(x, cos, sin)
            keys[rows, :, lengths], values[rows, :, lengths] = k, v
            q = torch.unflatten(q, 1, (layer.kv_heads, -1))
            y = F.scaled_dot_product_attention(
                q, keys[:n, :, :key_count], values[:n, :, :key_count], mask
            )
            x = layer.project_output(x, y)
        return apply_rms_norm(x, self.body.norm.weight)

    def move_rows(self, to: list[int], source: list[int], rows: int) -> None:
        """Copies the rows `source` to the rows `to`, and keeps only the first `rows`."""
        for cache in chain(*self.cache):
            cache[to, :, : self.max_length] = cache[source, :, : self.max_length]
        self.lengths[to], self.positions[to] = self.lengths[source], self.positions[source]
        self.lengths, self.positions = self.lengths[:rows], self.positions[:rows]


def create_runner(w: Workload, model: Any) -> EagerRunner | TunedRunner:
    return EagerRunner(model) if w.recipe else TunedRunner(w, model)
