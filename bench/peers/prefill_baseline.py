"""The PyTorch baseline for prefill. It excludes the merger, which sketchlab's time includes."""

import json

import qwen
import torch
from responses import DecodingConfig, format_tokens, generate_greedy
from runners import create_runner
from timing import Workload, read_clock


@torch.inference_mode()
def main() -> None:
    w = Workload()
    image = qwen.Encoder(w, "qwenvit", "model")(w.directory / "image.png")
    model = qwen.load_model(w, w.dtype)
    prompt, _ = qwen.build_image_prompt(model, qwen.load_tokenizer(w), image, w.work["question"])
    runner = create_runner(w, model)
    seconds = []
    for _ in w.get_repeat_range():
        start = read_clock()
        (response,), times = generate_greedy(model, runner, [prompt], DecodingConfig(8))
        seconds.append(times[0] - start)
    print(json.dumps({"seconds": seconds, "responses": [format_tokens(response)]}))


if __name__ == "__main__":
    main()
