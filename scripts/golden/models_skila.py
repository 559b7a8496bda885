"""SkiLa's training step and decoding loop on transformers' Qwen and Gemma models.

One sample at a time, with no cache, so that nothing here shares a shortcut
with the Go code.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from models_build import LATENT_COUNT, SPECIAL_TOKENS, tf
from peft import LoraConfig, get_peft_model

STEPS = 10
LOSS_WEIGHT = 0.5


@dataclass
class Sample:
    prompt: Any  # the processor's output
    response: list[int]
    sketches: list[torch.Tensor]  # each [patches, width]


class Skila:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model = model
        self.latent, self.start, self.end = tokenizer.convert_tokens_to_ids(SPECIAL_TOKENS)
        self.adapted: dict[str, Any] = {}

    def add_adapters(self) -> dict[str, torch.Tensor]:
        """Trains adapters and the special tokens' rows from now on. Returns the former."""
        tables = ["embed_tokens", "lm_head"]
        config = LoraConfig(
            r=3,
            lora_alpha=5,
            target_modules=r".*language_model.*\.[qkvd]\w*_proj",
            trainable_token_indices={
                table: [self.latent, self.start, self.end] for table in tables
            },
        )
        get_peft_model(self.model, config)  # changes the model in place
        for name, p in self.model.named_parameters():
            if "lora_B" in name:
                p.data.normal_(0, 0.1)  # or lora_A would get no gradient
            if p.requires_grad:
                name = name.replace("token_adapter.trainable_tokens_delta", "shifts")
                self.adapted[name.replace(".default", "")] = p
        return {
            name.replace("language_model.", ""): p.data.clone()
            for name, p in self.adapted.items()
            if "lora_" in name
        }

    def compute_hidden(
        self, prompt: Any, response: list[int], latents: list[torch.Tensor]
    ) -> torch.Tensor:
        """Returns the states after the final norm, from the prompt's last token on."""
        inner = self.model.model
        n = prompt.input_ids.shape[1]
        ids = torch.cat([prompt.input_ids, torch.tensor([response]).long()], dim=1)
        rows = list(inner.get_input_embeddings()(ids)[0])
        indices = [n + i for i, token in enumerate(response) if token == self.latent]
        for index, latent in zip(indices, latents, strict=False):
            rows[index] = latent
        if "token_type_ids" in prompt:
            extra_inputs = {"token_type_ids": F.pad(prompt.token_type_ids, (0, len(response)))}
        else:
            grids = prompt.get("image_grid_thw")
            token_types = F.pad(prompt.mm_token_type_ids, (0, len(response)))
            positions, _ = inner.get_rope_index(
                ids, mm_token_type_ids=token_types, image_grid_thw=grids
            )
            extra_inputs = {"position_ids": positions, "image_grid_thw": grids}
        states: torch.Tensor = inner(
            inputs_embeds=torch.stack(rows)[None],
            pixel_values=prompt.get("pixel_values"),
            use_cache=False,
            **extra_inputs,
        ).last_hidden_state
        return states[0, n - 1 :]

    def compute_losses(
        self, samples: list[Sample], projector: Any, feed: str
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the mean cross-entropy and the mean squared error."""
        text, latent = [], []
        for s in samples:
            labels = torch.tensor(s.response)
            is_latent = labels == self.latent
            targets = [run.mean(0) for f in s.sketches for run in projector(f).chunk(LATENT_COUNT)]
            inputs = targets
            if feed == "self":
                inputs = []
                with torch.no_grad():
                    for i in is_latent.nonzero().flatten().tolist():
                        inputs.append(self.compute_hidden(s.prompt, s.response[:i], inputs)[-1])
            states = self.compute_hidden(s.prompt, s.response, inputs)[:-1]
            logits = self.model.lm_head(states[~is_latent])
            text.append(F.cross_entropy(logits, labels[~is_latent], reduction="none"))
            if targets:
                latent.append((states[is_latent] - torch.stack(targets)) ** 2)
        return torch.cat(text).mean(), torch.cat(latent).mean()

    def train(
        self, samples: list[Sample], feed: str, connector: bool
    ) -> tuple[list[dict[str, float]], dict[str, torch.Tensor]]:
        """Returns each step's report, the first gradients and the last weights."""
        projector = torch.nn.Linear(16, self.model.config.text_config.hidden_size)
        tensors = {f"projector.{n}": p.data.clone() for n, p in projector.named_parameters()}
        params = self.adapted | dict(projector.named_parameters("projector"))
        for name, p in self.model.named_parameters():
            if "merger" in name or "multi_modal_projector" in name:
                if connector:
                    params[name] = p.requires_grad_()
            elif not (self.adapted or "visual" in name or "vision_tower" in name):
                params[name] = p
        shifted = {n: p.data.clone() for n, p in params.items() if n.endswith(".shifts")}
        groups = [
            {
                "params": [p],
                "lr": 1e-2 if name.startswith("projector") else 3e-3,
                "weight_decay": 0.1 if p.dim() > 1 and not self.adapted else 0.0,
            }
            for name, p in params.items()
        ]
        optimizer = torch.optim.AdamW(groups)
        schedule = tf.get_cosine_schedule_with_warmup(optimizer, 2, STEPS)
        reports = []
        for step in range(STEPS):
            optimizer.zero_grad()
            text, latent = self.compute_losses(samples, projector, feed)
            torch.autograd.backward(text + LOSS_WEIGHT * latent)
            if step == 0:
                tensors |= {f"grad.{n}": subsample_tensor(p.grad) for n, p in params.items()}
            norm = torch.nn.utils.clip_grad_norm_(params.values(), 1.0)
            optimizer.step()
            schedule.step()
            reports.append({"text": text.item(), "latent": latent.item(), "gradNorm": norm.item()})
        last = {f"last.{n}": subsample_tensor(p - shifted.get(n, 0)) for n, p in params.items()}
        return reports, tensors | last

    @torch.no_grad()
    def decode(self, prompt: Any, max_tokens: int) -> tuple[list[int], list[bool]]:
        """Returns the greedy response and, for each span, whether its end was forced."""
        response: list[int] = []
        latents: list[torch.Tensor] = []
        forced: list[bool] = []
        steps = None  # the latents of the open span
        while len(response) < max_tokens:
            state = self.compute_hidden(prompt, response, latents)[-1]
            token = int(self.model.lm_head(state).argmax())
            if steps is None:
                steps = 0 if token == self.start else None
            elif steps == 2 * LATENT_COUNT or (steps >= LATENT_COUNT and token == self.end):
                forced.append(token != self.end)
                token, steps = self.end, None
            else:
                latents.append(state)
                token, steps = self.latent, steps + 1
            response.append(token)
            if token in self.model.generation_config.eos_token_id:
                break
        if steps is not None:  # max_tokens truncated the last span
            forced.append(False)
        return response, forced


def subsample_tensor(tensor: Any) -> Any:
    """Keeps every fifth element, so that the golden files stay small."""
    return tensor.detach().flatten()[::5].clone()
