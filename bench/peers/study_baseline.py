"""The PyTorch baseline for the sweep and for evaluation. The clock starts after the imports.

The recipe works as the released SkiLa code does: it runs the frozen encoders for every sample
of every variant, recomputes activations, has logits at every position, and answers one item
at a time through transformers. The tuned setting does none of these. Both train one sample at
a time, which needs no padding, and neither saves its weights.
"""

import json
import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import qwen
import torch
import torch.nn.functional as F
from responses import DecodingConfig, generate_greedy
from runners import create_runner
from timing import Result, Workload, read_clock
from torch import Tensor

Row = dict[str, Any]


class Study:
    def __init__(self, w: Workload) -> None:
        self.w = w
        self.tokenizer = qwen.load_tokenizer(w)
        self.encode_image = self.load_frozen_encoder("qwenvit", "model")

    def load_frozen_encoder(self, plugin: str, name: str) -> Callable[[str], Tensor]:
        encoder = qwen.Encoder(self.w, plugin, name)

        def encode_file(file: str) -> Tensor:
            return encoder(self.w.directory / file)

        return encode_file if self.w.recipe else cache(encode_file)

    def read_rows(self, name: str) -> list[Row]:
        lines = Path(self.w.directory, f"{name}.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def build_prompt(self, model: Any, row: Row, response: str = "") -> tuple[qwen.Prompt, Tensor]:
        image = self.encode_image(row["images"][0])
        return qwen.build_image_prompt(model, self.tokenizer, image, row["question"] + response)

    @torch.inference_mode()
    def generate_responses(
        self, model: Any, items: list[Row], batch: int, config: DecodingConfig
    ) -> list[str]:
        runner, responses = create_runner(self.w, model), []
        for start_index in range(0, len(items), batch):
            prompts = [
                self.build_prompt(model, item)[0]
                for item in items[start_index : start_index + batch]
            ]
            responses += generate_greedy(model, runner, prompts, config)[0]
        return [f"{len(tokens)} {self.tokenizer.decode(tokens)}" for tokens in responses]


class Skila:
    """One variant of the sweep, in training."""

    def __init__(self, study: Study, encode: Callable[[str], Tensor], tokens: int) -> None:
        self.study, self.w, self.encode, self.tokens = study, study.w, encode, tokens
        self.model = qwen.load_trainable_model(self.w)
        state = {name.split(".")[-1]: t for name, t in self.w.load_tensors("projector").items()}
        outputs, inputs = state["weight"].shape
        self.projector = torch.nn.Linear(inputs, outputs, device=self.w.device)
        self.projector.load_state_dict(state)

    def build_response(self, sample: Row) -> str:
        span = f"\n<|sketch_start|>{'<|skila|>' * self.tokens}<|sketch_end|>\n"
        thoughts = span.join(f"<think>{thought}</think>" for thought in sample["thoughts"])
        return f"{thoughts}<answer>{sample['answer']}</answer><|im_end|>"

    def compute_targets(self, sketch: str) -> Any:
        runs = self.encode(sketch).flatten(0, 1).unflatten(0, (self.tokens, -1))
        return self.projector(runs).mean(1) if self.w.recipe else self.projector(runs.mean(1))

    def compute_losses(self, sample: Row, response: str, length: int) -> Tensor:
        """Returns the sums of the cross-entropy and of each latent's mean squared error."""
        prompt, ids = self.study.build_prompt(self.model, sample, response)
        targets = torch.cat([self.compute_targets(sketch) for sketch in sample["sketches"]]).float()
        x = prompt.embeddings.index_put((ids == qwen.LATENT,), targets)
        hidden = self.model.model.language_model(
            inputs_embeds=x[None, :-1], position_ids=prompt.positions[:, None, :-1], use_cache=False
        ).last_hidden_state[0]
        latent = ids[1:] == qwen.LATENT
        labels = ids[1:].masked_fill(latent, -100)
        labels[:-length] = -100
        rows = slice(None) if self.w.recipe else labels >= 0
        text = F.cross_entropy(self.model.lm_head(hidden[rows]), labels[rows], reduction="sum")
        return torch.stack([text, (hidden[latent] - targets).square().mean(1).sum()])

    def train_epoch(self, samples: list[Row], weight: float) -> list[float]:
        """Returns both losses of each step."""
        size, log = self.w.work["batch"], []
        steps = math.ceil(len(samples) / size)
        optimizer = qwen.create_adamw((self.model, 1e-5), (self.projector, 1e-4))
        schedule = qwen.tf.get_cosine_schedule_with_warmup(optimizer, math.ceil(steps / 10), steps)
        for start_index in range(0, len(samples), size):
            batch = samples[start_index : start_index + size]
            responses = [self.build_response(sample) for sample in batch]
            lengths = [len(self.study.tokenizer.encode(response)) for response in responses]
            latents = self.tokens * sum(len(sample["sketches"]) for sample in batch)
            counts = torch.tensor([sum(lengths) - latents, latents], device=self.w.device)
            total = torch.zeros(2, device=self.w.device)
            for parts in zip(batch, responses, lengths, strict=True):
                with self.w.autocast():
                    means = self.compute_losses(*parts) / counts
                (means[0] + weight * means[1]).backward()
                total += means.detach()
            qwen.step_optimizer(optimizer)
            schedule.step()
            log += total.tolist()
        return log


def time_sweep(w: Workload) -> Result:
    start, study = read_clock(), Study(w)
    encode, rows, items = (
        study.load_frozen_encoder("siglip2", "encoder"),
        study.read_rows("samples"),
        study.read_rows("items"),
    )
    samples, losses, responses = [rows[i] for i in w.work["order"]], [], []
    for tokens in w.work["tokens"]:
        for weight in w.work["weights"]:
            variant = Skila(study, encode, tokens)
            losses += variant.train_epoch(samples, weight)
            config = DecodingConfig(w.work["response"], stops=True, span=(tokens, tokens))
            model = variant.model.eval().to(w.dtype)
            responses += study.generate_responses(
                model, items, 1 if w.recipe else len(items), config
            )
    return {"seconds": [read_clock() - start], "outputs": losses, "responses": responses}


def time_evaluation(w: Workload) -> Result:
    study = Study(w)
    batch = next(int(s.removeprefix("batch=")) for s in w.settings if s.startswith("batch="))
    items, seconds = study.read_rows("unbatched" if batch == 1 else "items"), []
    for item in items:
        study.encode_image(item["images"][0])
    for _ in range(1 + w.compiled):
        start = read_clock()
        model = qwen.load_model(w, w.dtype)
        responses = study.generate_responses(
            model, items, batch, DecodingConfig(w.work["longest"], stops=True)
        )
        seconds.append((read_clock() - start) * w.work["items"] / len(items))
    return {"seconds": seconds, "responses": responses}


def main() -> None:
    w = Workload()
    print(json.dumps(time_sweep(w) if "samples" in w.work else time_evaluation(w)))


if __name__ == "__main__":
    main()
