"""Writes a Qwen checkpoint's language model for llama.cpp: to_gguf.py MODEL/TYPE.gguf FIRST.

TYPE is f16 or bf16. Token i is the one character FIRST + i, so that llama.cpp's
programs can read and print any tokens. On text alone, M-RoPE equals Qwen2's RoPE.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np


def main() -> None:
    out, first = Path(sys.argv[1]), int(sys.argv[2])
    config = json.loads((out.parent / "config.json").read_text())
    temporary_path = out.with_suffix(".part")
    writer = gguf.GGUFWriter(temporary_path, "qwen2")
    writer.add_context_length(32768)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("llama")
    writer.add_token_list([chr(first + i) for i in range(config["vocab_size"])])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, config["num_hidden_layers"])
    for path in out.parent.glob("*.safetensors"):
        for name, tensor in gguf.utility.SafetensorsLocal(path).tensors.items():
            if name.startswith("visual."):
                continue
            name = names.get_name(name, try_suffixes=(".weight", ".bias"))
            bits = tensor.mmap_bytes().view(np.uint16).reshape(tensor.shape)
            if bits.ndim > 1 and out.stem == "bf16":
                writer.add_tensor(name, bits, raw_dtype=gguf.GGMLQuantizationType.BF16)
            else:
                values = (bits.astype(np.uint32) << 16).view(np.float32)
                writer.add_tensor(name, values.astype(np.float16) if bits.ndim > 1 else values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    temporary_path.rename(out)


if __name__ == "__main__":
    main()
