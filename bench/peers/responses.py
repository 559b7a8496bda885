"""Greedy decoding of text and SkiLa's spans, for a batch that drops its finished rows."""

from dataclasses import dataclass, field
from typing import Any

import torch
from qwen import END, LATENT, START, STOP, Prompt
from runners import EagerRunner, TunedRunner
from timing import read_clock


@dataclass
class DecodingConfig:
    max_tokens: int  # tokens in a response
    stops: bool = False
    span: tuple[int, int] | None = None  # the minimum and maximum steps


@dataclass
class Response:
    config: DecodingConfig
    steps: int | None  # in the open span
    tokens: list[int] = field(default_factory=list)

    def needs_token(self) -> bool:
        return self.steps is None or self.config.span is None or self.steps >= self.config.span[0]

    def append_token(self, token: int | None) -> None:
        if self.config.span is None or self.steps is None:
            self.steps = 0 if self.config.span and token == START else None
        elif token == END or self.steps == self.config.span[1]:
            token, self.steps = END, None
        else:
            token, self.steps = LATENT, self.steps + 1
        assert token is not None
        self.tokens.append(token)

    def is_finished(self) -> bool:
        return len(self.tokens) == self.config.max_tokens or (
            self.config.stops and self.tokens[-1] == STOP
        )


@torch.no_grad()
def generate_greedy(
    model: Any, runner: EagerRunner | TunedRunner, prompts: list[Prompt], config: DecodingConfig
) -> tuple[list[list[int]], list[float]]:
    """Returns the responses, and the times at the end of prefill and of each step."""
    responses = [
        Response(config, 0 if config.span and p.last_token == START else None) for p in prompts
    ]
    active, embed = list(responses), model.get_input_embeddings()
    hidden = runner.prefill(prompts, config.max_tokens)
    times = [read_clock()]
    while True:
        sampled_rows = [i for i, response in enumerate(active) if response.needs_token()]
        sampled_tokens = {}
        if sampled_rows:
            logits = runner.head(
                hidden if len(sampled_rows) == len(active) else hidden[sampled_rows]
            )
            # On a CPU, max is several times faster than argmax.
            sampled_tokens = dict(zip(sampled_rows, logits.max(-1).indices.tolist(), strict=True))
        for i, response in enumerate(active):
            response.append_token(sampled_tokens.get(i))
        times.append(read_clock())

        unfinished = [i for i, response in enumerate(active) if not response.is_finished()]
        if not unfinished:
            return [response.tokens for response in responses], times
        if len(unfinished) < len(active):  # the last rows fill the gaps
            gaps = [i for i in range(len(unfinished)) if active[i].is_finished()]
            last = unfinished[len(unfinished) - len(gaps) :]
            runner.move_rows(gaps, last, len(unfinished))
            hidden[gaps] = hidden[last]
            for gap, i in zip(gaps, last, strict=True):
                active[gap] = active[i]
            hidden, active = hidden[: len(unfinished)], active[: len(unfinished)]

        latent = [i for i, response in enumerate(active) if response.steps]
        if len(latent) < len(active):
            x = embed(
                torch.tensor([response.tokens[-1] for response in active], device=hidden.device)
            )
            if latent:
                x[latent] = hidden[latent]
            hidden = x
        hidden = runner.step(hidden)


def format_tokens(tokens: list[int]) -> str:
    return " ".join(map(str, tokens))
