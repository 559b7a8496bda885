"""Writes testdata/models: small checkpoints, and transformers' outputs for them.

    python scripts/golden/models.py [NAME ...]

Each directory gets golden.json (ids and losses) and golden.safetensors.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from models_build import BUILDERS, LATENT_COUNT, SPECIAL_TOKENS, tf
from models_gemma import BUILDERS as GEMMA_BUILDERS
from models_image_generation import run_image_generation
from models_qwen3 import BUILDERS as QWEN3_BUILDERS
from models_skila import Sample, Skila
from PIL import Image
from safetensors.torch import save_file

ROOT = Path(__file__).resolve().parents[2] / "testdata" / "models"
SEED = 5

# Images are named by their size. Qwen's processor leaves those of PROMPTS as
# they are, so its outputs come from equal pixels.
RESIZED = ["37x23", "9x14", "90x131"]
PROMPTS: list[dict[str, Any]] = [
    {"text": "Which way is the way out?", "pictures": []},
    {"text": "left or right", "pictures": ["16x16"]},
    {"text": "\nCompare é 猫.", "pictures": ["40x24", "24x56"], "system": "Look."},
]
# None stands for a sketch.
TRACES: list[dict[str, Any]] = [
    {"steps": ["no need to draw"], "answer": "up"},
    {"steps": ["the way", None, "so it is left"], "answer": "left"},
    {"steps": [None, "again", None], "answer": "B"},
]

Tensors = dict[str, torch.Tensor]


def load_image(name: str) -> Any:
    path = ROOT / "pictures" / f"{name}.png"
    if not path.exists():
        width, height = map(int, name.split("x"))
        seeded = torch.Generator().manual_seed(width * height)
        coarse = torch.randint(256, (9, 9, 3), generator=seeded, dtype=torch.uint8)
        image = Image.fromarray(coarse.numpy())
        image.resize((width, height), Image.Resampling.NEAREST).save(path)
    return Image.open(path)


def load_model(directory: Path) -> tuple[Any, Any]:
    text_only = tf.AutoConfig.from_pretrained(directory).model_type in ("llama", "qwen2")
    model_class = tf.AutoModelForCausalLM if text_only else tf.AutoModelForImageTextToText
    model = model_class.from_pretrained(directory, dtype=torch.float32)
    return model, tf.AutoProcessor.from_pretrained(directory)


def encode_prompt(processor: Any, prompt: dict[str, Any], images: list[Any]) -> Any:
    """Returns the model's inputs: images, then text, in its chat template."""
    text_only = not hasattr(processor, "image_processor")

    def build_message(role: str, text: str, image_count: int) -> dict[str, Any]:
        parts = [{"type": "image"}] * image_count + [{"type": "text", "text": text}]
        return {"role": role, "content": text if text_only else parts}

    turns = [build_message("system", prompt["system"], 0)] if "system" in prompt else []
    turns.append(build_message("user", prompt["text"], len(images)))
    text = processor.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
    if text_only:
        return processor([text], return_tensors="pt")
    options = prompt.get("options", {})
    return processor(text=[text], images=images or None, return_tensors="pt", **options)


@torch.no_grad()
def generate_response(model: Any, inputs: Any, tokens: int) -> tuple[dict[str, Any], torch.Tensor]:
    """Returns the prompt's ids with the greedy response, and the last logits."""
    ids = inputs.input_ids[0].tolist()
    logits = model(**inputs).logits[0, -4:].clone()
    response = model.generate(**inputs, max_new_tokens=tokens, do_sample=False)
    result = {"ids": ids, "greedy": response[0, len(ids) :].tolist()}
    if "image_grid_thw" in inputs:
        result["positions"] = model.model.get_rope_index(**inputs)[0][:, 0].T.tolist()
    return result, logits


def build_tiled_prompts(prompt: dict[str, Any], tile: int, tokens: int) -> list[dict[str, Any]]:
    """Returns SmolVLM's prompt with no tiles and with two a side.

    Each pairs our limit with the processor's options that should equal it.
    """
    return [
        prompt | {"maxTokens": tokens, "options": {"do_image_splitting": False}},
        prompt | {"maxTokens": 5 * tokens, "options": {"size": {"longest_edge": 2 * tile}}},
    ]


def run_backbone(
    model: Any, processor: Any, prompts: list[dict[str, Any]]
) -> tuple[dict[str, Any], Tensors]:
    if not hasattr(processor, "image_processor"):
        prompts = [p | {"pictures": []} for p in prompts]
    results, tensors = [], {}
    for i, prompt in enumerate(prompts):
        inputs = encode_prompt(processor, prompt, [load_image(p) for p in prompt["pictures"]])
        result, tensors[f"logits.{i}"] = generate_response(model, inputs, 12)
        results.append(prompt | result)
    return {"prompts": results}, tensors


def build_samples(processor: Any) -> list[Sample]:
    processor.tokenizer.add_tokens(SPECIAL_TOKENS, special_tokens=True)
    span = f"\n{SPECIAL_TOKENS[1]}{SPECIAL_TOKENS[0] * LATENT_COUNT}{SPECIAL_TOKENS[2]}\n"
    end = "<end_of_turn>" if hasattr(processor, "boi_token") else "<|im_end|>"
    result = []
    for prompt, trace in zip(PROMPTS, TRACES, strict=True):
        parts = [f"<think>{s}</think>" if s else span for s in trace["steps"]]
        response = "".join([*parts, f"<answer>{trace['answer']}</answer>{end}"])
        result.append(
            Sample(
                encode_prompt(processor, prompt, [load_image(p) for p in prompt["pictures"]]),
                processor.tokenizer.encode(response),
                [torch.randn(4 * LATENT_COUNT, 16) for s in trace["steps"] if not s],
            )
        )
    return result


def run_skila(
    directory: Path, feed: str, connector: bool, lora: bool = False
) -> tuple[dict[str, Any], Tensors]:
    """Decodes, if the checkpoint is SkiLa's, and then trains."""
    model, processor = load_model(directory)
    batch = build_samples(processor)
    skila = Skila(model, processor.tokenizer)
    golden: dict[str, Any] = {}
    if hasattr(model.config, "skila_id") and not lora:
        responses = [skila.decode(s.prompt, 40) for s in batch]
        ends = {forced for _, spans in responses for forced in spans}
        assert ends == {True, False}, "choose a seed that gives both kinds of end"
        golden["hybrid"] = [{"tokens": t, "forced": f} for t, f in responses]
    adapters = skila.add_adapters() if lora else {}
    golden["reports"], tensors = skila.train(batch, feed, connector)
    tensors |= adapters
    golden["traces"] = [t | {"ids": s.response} for t, s in zip(TRACES, batch, strict=True)]
    for i, s in enumerate(batch):
        for j, features in enumerate(s.sketches):
            tensors[f"targets.{i}.{j}"] = features.view(LATENT_COUNT, 4, -1).mean(1)
    return golden, tensors


@torch.no_grad()
def run_encoder(directory: Path, model: Any, names: list[str]) -> Tensors:
    """Returns features and summary, as SkiLa takes them from each kind of model."""
    images = tf.AutoImageProcessor.from_pretrained(directory)
    tensors = {}
    for name in names:
        inputs = images(load_image(name), return_tensors="pt")
        if "image_grid_thw" in inputs:
            features = model.get_image_features(**inputs).pooler_output[0]
        else:
            out = model.vision_model(**inputs)
            features, summary = out.last_hidden_state[0], out.pooler_output[0]
            if model.config.model_type == "clip":
                features, summary = features[1:], features[0]
            tensors[f"summary.{name}"] = summary.clone()
        tensors[f"features.{name}"] = features.clone()
    return tensors


def preprocess_images(directory: Path) -> Tensors:
    """Returns the processor's images as levels, [height, width, 3], end to end."""
    images = tf.AutoImageProcessor.from_pretrained(directory)
    tensors = {}
    for name in RESIZED:
        out = images(load_image(name), do_rescale=False, do_normalize=False, return_tensors="pt")
        x = out.pixel_values
        if "image_grid_thw" in out:
            _, h, w = out.image_grid_thw[0].tolist()
            x = x.view(h // 2, w // 2, 2, 2, 3, 2, 4, 4)[..., 0, :, :]
            x = x.permute(4, 0, 2, 5, 1, 3, 6).reshape(3, h * 4, w * 4)
        x = x.movedim(-3, -1)
        tensors[f"pixels.{name}"] = x.reshape(-1, *x.shape[-2:]).half().contiguous()
    return tensors


def save_golden(directory: Path, golden: dict[str, Any], tensors: Tensors) -> None:
    save_file(tensors, directory / "golden.safetensors")
    (directory / "golden.json").write_text(json.dumps(golden) + "\n")


def main() -> None:
    torch.set_num_threads(1)
    (ROOT / "pictures").mkdir(parents=True, exist_ok=True)
    training = {
        "qwen-4": ("target", False),
        "skila": ("self", True),
        "gemma-4": ("target", False),
        "gemma": ("self", True),
        "qwen3-4": ("target", True),
        "qwen3": ("self", True),
    }
    encoders = {
        "qwen-4": ["40x40"],
        "skila": ["40x40"],
        "qwen3-4": ["40x40"],
        "qwen3": ["40x40"],
        "clip": ["16x16", "23x16"],
        "siglip": ["18x18"],
    }
    builders = BUILDERS | GEMMA_BUILDERS | QWEN3_BUILDERS
    for name in sys.argv[1:] or builders:
        directory = ROOT / name
        shutil.rmtree(directory, ignore_errors=True)
        torch.manual_seed(SEED)
        builders[name](directory)
        golden: dict[str, Any] = {}
        tensors: Tensors = {}
        if (directory / "tokenizer.json").exists():
            tiled = build_tiled_prompts(PROMPTS[2], 16, 4) if name == "smolvlm" else []
            golden, tensors = run_backbone(*load_model(directory), PROMPTS + tiled)
        if name in training:
            extra, trained = run_skila(directory, *training[name])
            golden, tensors = golden | extra, tensors | trained
        if name in training and name not in QWEN3_BUILDERS:
            extra, generated = run_image_generation(
                *load_model(directory), [load_image(p) for p in RESIZED[::2]]
            )
            golden, tensors = golden | extra, tensors | generated
        if name in encoders:
            model_class = tf.AutoModelForImageTextToText if golden else tf.AutoModel
            model = model_class.from_pretrained(directory, dtype=torch.float32)
            tensors |= run_encoder(directory, model, encoders[name])
        if any(directory.glob("*processor_config.json")):
            tensors |= preprocess_images(directory)
        save_golden(directory, golden, tensors)
        if name in ("qwen-4", "gemma", "qwen3-4"):  # tied and untied
            (directory / "lora").mkdir()
            save_golden(directory / "lora", *run_skila(directory, *training[name], lora=True))


if __name__ == "__main__":
    main()
