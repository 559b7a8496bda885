"""Small random Gemma 3 checkpoints."""

import json
from pathlib import Path
from typing import Any

import torch
from models_build import VIT, randomize_weights, tf, write_json
from safetensors.torch import save_file

IMAGE_TOKENS = {
    "boi_token": "<start_of_image>",
    "eoi_token": "<end_of_image>",
    "image_token": "<image_soft_token>",
}
# Like Google's, it puts the system text into the first turn and trims the rest.
TEMPLATE = (
    "{{ bos_token }}{% set system = messages[0]['role'] == 'system' %}"
    "{% for m in (messages[1:] if system else messages) %}"
    "<start_of_turn>{{ 'model' if m['role'] == 'assistant' else m['role'] }}\n"
    "{{ messages[0]['content'][0]['text'] + '\n\n' if system and loop.first else '' }}"
    "{% for c in m['content'] %}"
    "{{ '<start_of_image>' if c['type'] == 'image' else c['text'] | trim }}"
    "{% endfor %}<end_of_turn>\n{% endfor %}"
    "{% if add_generation_prompt %}<start_of_turn>model\n{% endif %}"
)
TEXT: dict[str, Any] = {
    "model_type": "gemma3_text",
    "vocab_size": 320,
    "hidden_size": 24,
    "intermediate_size": 28,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "sliding_window": 6,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}


def build_tokenizer() -> Any:
    """Returns a BPE tokenizer that falls back on bytes."""
    merges = [("\n", "\n"), ("a", "y"), ("w", "ay"), ("▁", "way"), ("t", "h")]
    tokens = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
    tokens += [f"<0x{b:02X}>" for b in range(256)]
    tokens += [*"\n▁abcdefghilmnorstuwy", *(a + b for a, b in merges)]
    result = tf.GemmaTokenizer(
        vocab={t: i for i, t in enumerate(tokens)},
        merges=merges,
        extra_special_tokens=IMAGE_TOKENS,
    )
    result.add_tokens(["<start_of_turn>", "<end_of_turn>"], special_tokens=True)
    return result


def build_gemma_model(directory: Path, text: dict[str, Any], **extra: Any) -> tuple[Any, Any]:
    """Saves the processor, and returns the model and its config as 4.x wrote it."""
    tok = build_tokenizer()
    flat = {
        "model_type": "gemma3",
        "eos_token_id": [tok.eos_token_id, tok.vocab["<end_of_turn>"]],
        "mm_tokens_per_image": 4,
        "text_config": TEXT | text,
        "vision_config": VIT | {"vision_use_head": False},
        **{f"{key}_index": tok.vocab[token] for key, token in IMAGE_TOKENS.items()},
        **extra,
    }
    config = tf.Gemma3Config(**json.loads(json.dumps(flat)))
    model = randomize_weights(tf.Gemma3ForConditionalGeneration(config))
    for module in model.modules():
        if type(module).__name__ == "Gemma3RMSNorm":
            module.weight.data -= 1
    model.get_input_embeddings().weight.data /= 4  # or a tied head only repeats
    images = tf.Gemma3ImageProcessor(size={"height": 16, "width": 16})
    tf.Gemma3Processor(images, tok, TEMPLATE, image_seq_length=4).save_pretrained(directory)
    return model, flat


def write_gemma_4(directory: Path) -> None:
    """As Google published: defaults left out, old tensor names, bf16, tied."""
    model, flat = build_gemma_model(directory, {"num_hidden_layers": 6})
    old = {
        "model.language_model.": "language_model.model.",
        "model.vision_tower.": "vision_tower.vision_model.",
        "model.multi_modal_projector.": "multi_modal_projector.",
    }
    tensors = {
        name.replace(new, old[new]): p.data.to(torch.bfloat16)
        for name, p in model.named_parameters()
        for new in old
        if name.startswith(new)
    }
    save_file(tensors, directory / "model.safetensors", {"format": "pt"})
    write_json(directory / "config.json", flat)


def write_gemma(directory: Path) -> None:
    """As 5.x writes it, untied, with no default that matters."""
    text = {
        "num_hidden_layers": 3,
        "layer_types": ["full_attention", "sliding_attention", "sliding_attention"],
        "query_pre_attn_scalar": 5,
        "rope_theta": 200.0,
        "rope_local_base_freq": 20.0,
        "rms_norm_eps": 1e-4,
        "tie_word_embeddings": False,
    }
    model, _ = build_gemma_model(directory, text, tie_word_embeddings=False)
    model.save_pretrained(directory, save_original_format=False)


BUILDERS = {"gemma-4": write_gemma_4, "gemma": write_gemma}
