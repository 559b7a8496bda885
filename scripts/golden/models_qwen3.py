"""Small random Qwen3-VL checkpoints."""

import json
from pathlib import Path
from typing import Any

import torch
from models_build import (
    LANGUAGE,
    LATENT_COUNT,
    SPECIAL_TOKENS,
    build_tokenizer,
    randomize_weights,
    tf,
    write_json,
)

# It uses the Jinja constructs of the released templates, and has no default system message.
TEMPLATE = """\
{%- set images = namespace(count=0) %}
{%- macro write_items(items, counted) %}
    {%- if items is string %}
        {{- items }}
    {%- else %}
        {%- for item in items %}
            {%- if 'image' in item or item.type == 'image' %}
                {%- if counted %}
                    {%- set images.count = images.count + 1 %}
                {%- endif %}
                {%- if add_vision_id %}Image {{ images.count }}: {% endif -%}
                <|vision_start|><|image_pad|><|vision_end|>
            {%- elif 'text' in item %}
                {{- item.text }}
            {%- endif %}
        {%- endfor %}
    {%- endif %}
{%- endmacro %}
{%- set question = namespace(found=false, index=messages|length - 1) %}
{%- for m in messages[::-1] %}
    {%- set text = write_items(m.content, false) %}
    {%- if m.role == "user" and not(question.found or text.startswith('<tool_response>')) %}
        {%- set question.found = true %}
        {%- set question.index = (messages|length - 1) - loop.index0 %}
    {%- endif %}
{%- endfor %}
{%- for m in messages %}
    {%- set text = write_items(m.content, True) %}
    {%- if m.reasoning_content is not string and loop.index0 > question.index %}
        {%- set text = 'OPENINGCLOSING' + text.split('</think>')[-1].lstrip('\\n') %}
    {%- endif %}
    {{- '<|im_start|>' + m.role + '\\n' + text + '<|im_end|>' + '\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\nOPENING' }}
{%- endif %}
"""
INSTRUCT_TEMPLATE = TEMPLATE.replace("OPENING", "").replace("CLOSING", "")
THINKING_TEMPLATE = TEMPLATE.replace("OPENING", "<think>\\n").replace(
    "CLOSING", "\\n</think>\\n\\n"
)
PROCESSOR: dict[str, Any] = {
    "size": {"shortest_edge": 4 * 64, "longest_edge": 30 * 64},
    "patch_size": 4,
    "image_mean": [0.5, 0.5, 0.5],
    "image_std": [0.5, 0.5, 0.5],
}


def build_model(
    layers: int, sections: list[int], tied: bool, special_tokens: list[str]
) -> tuple[Any, Any, dict[str, Any]]:
    """Returns a Qwen3-VL with two DeepStack mergers, its tokenizer and its 4.57 config."""
    vision = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
    tokens = ["<|im_start|>", "<|im_end|>", *vision, *special_tokens]
    tok = build_tokenizer(tf.Qwen2Tokenizer, tokens, "<|im_end|>")
    keys = ["vision_start", "vision_end", "image", "video"]
    scaling = {"rope_type": "default", "mrope_interleaved": True, "mrope_section": sections}
    config = {
        "model_type": "qwen3_vl",
        **{f"{k}_token_id": tok.vocab[t] for k, t in zip(keys, vision, strict=True)},
        "tie_word_embeddings": tied,
        "text_config": {
            **LANGUAGE,
            "model_type": "qwen3_vl_text",
            "eos_token_id": tok.eos_token_id,
            "hidden_size": 24,
            "intermediate_size": 20,
            "num_hidden_layers": layers,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "head_dim": 16,
            "rope_scaling": scaling,
            "tie_word_embeddings": tied,
        },
        "vision_config": {
            "model_type": "qwen3_vl",
            "depth": 3,
            "hidden_size": 8,
            "intermediate_size": 12,
            "num_heads": 1,
            "out_hidden_size": 24,
            "patch_size": 4,
            "num_position_embeddings": 25,
            "deepstack_visual_indexes": [0, 1],
        },
    }
    model = tf.Qwen3VLForConditionalGeneration(tf.Qwen3VLConfig(**json.loads(json.dumps(config))))
    model.generation_config.eos_token_id = [tok.eos_token_id, tok.pad_token_id]
    return randomize_weights(model), tok, config


def write_qwen3_4(directory: Path) -> None:
    """As Qwen published the Instruct models: rope_scaling, bf16, tied."""
    model, tok, config = build_model(3, [4, 2, 2], tied=True, special_tokens=[])
    model.to(torch.bfloat16).save_pretrained(directory)
    tok.save_pretrained(directory)
    write_json(directory / "config.json", config)
    write_json(directory / "chat_template.json", {"chat_template": INSTRUCT_TEMPLATE})
    classes = {
        "image_processor_type": "Qwen2VLImageProcessorFast",
        "processor_class": "Qwen3VLProcessor",
    }
    write_json(directory / "preprocessor_config.json", PROCESSOR | classes)
    video = {"video_processor_type": "Qwen3VLVideoProcessor"}
    write_json(directory / "video_preprocessor_config.json", video)


def write_qwen3(directory: Path) -> None:
    """As 5.x writes a Thinking model: untied, with SkiLa's keys, and DeepStack in every layer."""
    model, tok, _ = build_model(2, [3, 3, 2], tied=False, special_tokens=SPECIAL_TOKENS)
    ids = tok.convert_tokens_to_ids(SPECIAL_TOKENS)
    keys = dict(zip(["skila_id", "sketch_start_id", "sketch_end_id"], ids, strict=True))
    model.config.update(keys | {"sketch_token_num": LATENT_COUNT})
    model.lm_head.weight.data[[ids[0], model.config.image_token_id]] = 0  # placeholders
    model.lm_head.weight.data[ids[1:]] *= 3  # so that spans open and close
    model.to(torch.bfloat16).save_pretrained(directory, save_original_format=False)
    images, videos = tf.Qwen2VLImageProcessor(**PROCESSOR), tf.Qwen3VLVideoProcessor()
    processor = tf.Qwen3VLProcessor(images, tok, videos, chat_template=THINKING_TEMPLATE)
    processor.save_pretrained(directory)


BUILDERS = {"qwen3-4": write_qwen3_4, "qwen3": write_qwen3}
