"""Small random checkpoints, in the layouts that transformers 4.x and 5.x write."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

tf: Any = transformers  # whose own annotations are incomplete

SPECIAL_TOKENS = ["<|skila|>", "<|sketch_start|>", "<|sketch_end|>"]
LATENT_COUNT = 3

CHATML = (
    "{% for m in messages %}"
    "{% if loop.first and m['role'] != 'system' %}"
    "<|im_start|>system\nBe brief.<|im_end|>\n{% endif %}"
    "<|im_start|>{{ m['role'] }}\nCONTENT<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEXT_TEMPLATE = CHATML.replace("CONTENT", "{{ '' + m['content'] }}")
QWEN_TEMPLATE = CHATML.replace(
    "CONTENT",
    "{% if m['content'] is string %}{{ m['content'] }}{% else %}"
    "{% for c in m['content'] %}{% if c['type'] == 'image' %}"
    "<|vision_start|><|image_pad|><|vision_end|>"
    "{% else %}{{ c['text'] }}{% endif %}{% endfor %}{% endif %}",
)
SMOL_TEMPLATE = (
    "<|im_start|>{% for m in messages %}{{ m['role'] | capitalize }}"
    "{{ ':' if m['content'][0]['type'] == 'image' else ': ' }}"
    "{% for c in m['content'] %}"
    "{{ '<image>' if c['type'] == 'image' else c['text'] }}{% endfor %}"
    "<end_of_utterance>\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)

# A low rotary base makes every frequency of so small a head matter.
LANGUAGE: dict[str, Any] = {
    "vocab_size": 320,
    "hidden_size": 32,
    "intermediate_size": 44,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "rope_theta": 50.0,
    "bos_token_id": None,
}
VIT: dict[str, Any] = {
    "hidden_size": 16,
    "intermediate_size": 28,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 16,
    "patch_size": 4,
}


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")


def randomize_weights(model: Any) -> Any:
    """Gives layers unit gain, and norms and biases values that matter."""
    for name, p in model.named_parameters():
        if p.dim() > 1:
            p.data.normal_(0, p[0].numel() ** -0.5)
        else:
            p.data.normal_(1.0 if name.endswith("weight") else 0.0, 0.2)
    return model


def build_tokenizer(model_class: Any, specials: list[str], eos: str) -> Any:
    """Returns a byte-level BPE tokenizer with a few merges."""
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    bpe.train_from_iterator(
        ["<think>the way</think> <answer>left</answer> user assistant system\n\n"],
        trainers.BpeTrainer(vocab_size=290, initial_alphabet=alphabet, show_progress=False),
    )
    model = json.loads(bpe.to_str())["model"]
    result = model_class(vocab=model["vocab"], merges=[tuple(m) for m in model["merges"]])
    result.add_tokens(specials, special_tokens=True)
    result.eos_token = eos
    return result


def build_qwen_model(tied: bool, special_tokens: list[str]) -> tuple[Any, Any, dict[str, Any]]:
    """Returns a Qwen2.5-VL, its tokenizer and its config as 4.x wrote it."""
    vision = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    specials = ["<|im_start|>", "<|im_end|>", *vision, *special_tokens]
    tok = build_tokenizer(tf.Qwen2Tokenizer, specials, "<|im_end|>")
    keys = ["vision_start", "vision_end", "image", "video"]
    flat = {
        **LANGUAGE,
        **{f"{k}_token_id": tok.vocab[t] for k, t in zip(keys, vision, strict=True)},
        "model_type": "qwen2_5_vl",
        "eos_token_id": tok.eos_token_id,
        "rope_scaling": {"type": "mrope", "mrope_section": [1, 1, 2]},
        "sliding_window": 32768,
        "use_sliding_window": False,
        "tie_word_embeddings": tied,
        "vision_config": {
            "depth": 3,
            "hidden_size": 16,
            "intermediate_size": 20,
            "num_heads": 2,
            "out_hidden_size": 32,
            "patch_size": 4,
            "window_size": 16,
            "fullatt_block_indexes": [1],
        },
    }
    config = tf.Qwen2_5_VLConfig(**json.loads(json.dumps(flat)))
    model = randomize_weights(tf.Qwen2_5_VLForConditionalGeneration(config))
    model.generation_config.eos_token_id = [tok.eos_token_id, tok.pad_token_id]
    return model, tok, flat


def write_qwen_4(directory: Path) -> None:
    """As Qwen published: flat config, old tensor names, bf16, sharded, tied."""
    model, tok, flat = build_qwen_model(tied=True, special_tokens=[])
    model.to(torch.bfloat16).save_pretrained(directory, max_shard_size="50KB")
    tok.save_pretrained(directory)
    write_json(directory / "config.json", flat)
    write_json(directory / "chat_template.json", {"chat_template": QWEN_TEMPLATE})
    write_json(
        directory / "preprocessor_config.json",
        {
            "image_processor_type": "Qwen2VLImageProcessor",
            "processor_class": "Qwen2_5_VLProcessor",
            "min_pixels": 4 * 64,
            "max_pixels": 30 * 64,
            "patch_size": 4,
        },
    )


def write_skila(directory: Path) -> None:
    """As 5.x writes it, untied, with the keys of a released SkiLa checkpoint."""
    model, tok, _ = build_qwen_model(tied=False, special_tokens=SPECIAL_TOKENS)
    ids = tok.convert_tokens_to_ids(SPECIAL_TOKENS)
    model.config.update(
        dict(zip(["skila_id", "sketch_start_id", "sketch_end_id"], ids, strict=True))
        | {"sketch_token_num": LATENT_COUNT}
    )
    model.lm_head.weight.data[[ids[0], model.config.image_token_id]] = 0  # placeholders
    model.lm_head.weight.data[ids[1:]] *= 3  # so that spans open and close
    model.save_pretrained(directory, save_original_format=False)
    images = tf.Qwen2VLImageProcessor(
        size={"shortest_edge": 4 * 64, "longest_edge": 30 * 64},
        patch_size=4,
        image_mean=[0.4, 0.5, 0.6],
    )
    tf.Qwen2_5_VLProcessor(
        images, tok, tf.Qwen2VLVideoProcessor(), chat_template=QWEN_TEMPLATE
    ).save_pretrained(directory)


def write_smolvlm(directory: Path) -> None:
    tiles = [f"<row_{y}_col_{x}>" for y in (1, 2, 3) for x in (1, 2, 3)]
    specials = ["<|im_start|>", "<global-img>", *tiles, "<fake_token_around_image>"]
    end = "<end_of_utterance>"
    tok = build_tokenizer(tf.GPT2Tokenizer, [*specials, "<image>", end], end)
    config = tf.Idefics3Config(
        text_config=LANGUAGE | {"model_type": "llama"},
        vision_config=VIT,
        image_token_id=tok.vocab["<image>"],
        pad_token_id=None,
        scale_factor=2,
    )
    model = randomize_weights(tf.Idefics3ForConditionalGeneration(config))
    model.generation_config.eos_token_id = tok.eos_token_id
    model.to(torch.float16).save_pretrained(directory)
    images = tf.Idefics3ImageProcessor(
        size={"longest_edge": 48}, max_image_size={"longest_edge": 16}
    )
    tf.Idefics3Processor(images, tok, image_seq_len=4, chat_template=SMOL_TEMPLATE).save_pretrained(
        directory
    )


def write_language_model(directory: Path, model_class: Any, **settings: Any) -> None:
    """A text-only model whose embedding table has no unused rows."""
    tok = build_tokenizer(tf.Qwen2Tokenizer, ["<|im_start|>", "<|im_end|>"], "<|im_end|>")
    tok.chat_template = TEXT_TEMPLATE
    tok.save_pretrained(directory)
    settings |= {"vocab_size": len(tok), "eos_token_id": tok.eos_token_id}
    model = randomize_weights(model_class(model_class.config_class(**LANGUAGE | settings)))
    model.to(torch.bfloat16).save_pretrained(directory)


def write_llama(directory: Path) -> None:
    scaling = {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    }
    write_language_model(directory, tf.LlamaForCausalLM, head_dim=12, rope_scaling=scaling)


def write_qwen2(directory: Path) -> None:
    write_language_model(directory, tf.Qwen2ForCausalLM, tie_word_embeddings=True)


def write_dual_encoder(
    directory: Path, model_class: Any, tower_class: Any, images: Any, side: int
) -> None:
    """A model of text and images, and in vision/ its tower saved alone."""
    text = {
        "vocab_size": 4,
        "hidden_size": 4,
        "intermediate_size": 4,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    vision = VIT | {"image_size": side}
    config = model_class.config_class(text_config=text, vision_config=vision)
    model = randomize_weights(model_class(config))
    model.save_pretrained(directory)
    tower = tower_class(config.vision_config)
    tower.load_state_dict(model.vision_model.state_dict())
    tower.save_pretrained(directory / "vision")
    images.save_pretrained(directory)
    images.save_pretrained(directory / "vision")


def write_clip(directory: Path) -> None:
    images = tf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    write_dual_encoder(directory, tf.CLIPModel, tf.CLIPVisionModel, images, 16)
    # OpenAI's own checkpoints give sizes as bare numbers.
    write_json(
        directory / "preprocessor_config.json",
        {"feature_extractor_type": "CLIPFeatureExtractor", "size": 16, "crop_size": 16},
    )


def write_siglip(directory: Path) -> None:
    images = tf.SiglipImageProcessor(size={"height": 18, "width": 18}, resample=2)
    # Like so400m's 384 / 14, the patches need not cover the image.
    write_dual_encoder(directory, tf.SiglipModel, tf.SiglipVisionModel, images, 18)


BUILDERS = {
    "qwen-4": write_qwen_4,
    "skila": write_skila,
    "smolvlm": write_smolvlm,
    "llama": write_llama,
    "qwen2": write_qwen2,
    "clip": write_clip,
    "siglip": write_siglip,
}
