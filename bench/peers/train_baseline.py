"""The PyTorch baseline for a training step, with SDPA and fused AdamW.

The recipe recomputes activations and has logits at every position. The tuned setting does
neither.
"""

import json
from typing import Any

import qwen
import torch
import torch.nn.functional as F
from runners import TunedRunner
from timing import Workload
from torch import Tensor


def add_adapters(w: Workload, model: Any) -> None:
    """Adds PEFT's LoRA adapters to the model, with sketchlab's initial weights."""
    from peft import LoraConfig, get_peft_model  # which is slow to import

    rank, saved = w.work["rank"], w.load_tensors("adapters")
    targets = r".*language_model.*_proj"
    get_peft_model(model, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets))
    for name, p in model.named_parameters():
        if p.requires_grad:
            p.data.copy_(saved[name.replace("language_model.", "").replace(".default", "")])


@torch.no_grad()
def roll_out_latents(w: Workload, model: Any, prompts: Tensor) -> Tensor:
    """Returns the inputs of a self-fed span, [sequences, steps, hidden_size]."""
    runner, steps = TunedRunner(w, model), w.work["latents"]
    latents = [runner.prefill([qwen.build_text_prompt(model, ids) for ids in prompts], steps)]
    while len(latents) < steps:
        latents.append(runner.step(latents[-1]))
    return torch.stack(latents, 1)


def main() -> None:
    w = Workload()
    model, supervised = qwen.load_trainable_model(w), w.work["supervised"]
    if w.work["rank"]:
        add_adapters(w, model)
    body, optimizer = model.model.language_model, qwen.create_adamw((model, 1e-4))
    batches = torch.tensor(w.work["tokens"], device=w.device).split(w.work["sequences"])

    def cross_entropy(hidden: Tensor, labels: Tensor) -> Tensor:
        if w.recipe:
            labels = F.pad(labels, (hidden.shape[1] - supervised, 0), value=-100)
        else:
            hidden = hidden[:, -supervised:]
        return F.cross_entropy(model.lm_head(hidden.flatten(0, 1)), labels.flatten())

    head: Any = torch.compile(cross_entropy) if w.compiled else cross_entropy

    def compute_loss(ids: Tensor) -> Any:
        x, prompt = body.embed_tokens(ids[:, :-1]), ids.shape[1] - supervised
        if w.work["latents"]:
            x = torch.cat(
                [x[:, :prompt], roll_out_latents(w, model, ids[:, :prompt]), x[:, prompt:]], 1
            )
        with w.autocast():
            return head(body(inputs_embeds=x, use_cache=False).last_hidden_state, ids[:, prompt:])

    def step() -> list[float]:
        total = 0
        for ids in batches:
            loss = compute_loss(ids) / len(batches)
            loss.backward()
            total += loss.detach()
        qwen.step_optimizer(optimizer)
        return [float(total)]

    print(json.dumps(w.time_repeats(step)))


if __name__ == "__main__":
    main()
