"""The PyTorch baseline for decoding. It times the steps after the first, which prefill gives."""

import json

import qwen
import torch
from responses import DecodingConfig, format_tokens, generate_greedy
from runners import EagerRunner, create_runner
from timing import Workload


@torch.inference_mode()
def main() -> None:
    w = Workload()
    model, steps = qwen.load_model(w, w.dtype), w.work["response"]
    prompts = [
        qwen.build_text_prompt(model, torch.tensor(t, device=w.device)) for t in w.work["tokens"]
    ]
    span = (steps, 2 * steps) if w.work.get("latent") else None
    runner = create_runner(w, model)
    seconds = []
    for _ in w.get_repeat_range():
        responses, times = generate_greedy(model, runner, prompts, DecodingConfig(steps, span=span))
        seconds.append((times[-1] - times[1]) / (steps - 1))
    if span:  # latents affect only the text after their span
        responses, _ = generate_greedy(
            model, EagerRunner(model), prompts, DecodingConfig(2 * steps + 8, span=span)
        )
    print(
        json.dumps(
            {"seconds": seconds, "responses": [format_tokens(response) for response in responses]}
        )
    )


if __name__ == "__main__":
    main()
