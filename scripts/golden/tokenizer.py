"""Writes internal/tokenizer/testdata: small tokenizers, and the ids that they give.

    python scripts/golden/tokenizer.py

Each family's tokenizer is trained here, with the components of the real one.
hub.json holds the ids of published tokenizers, which this script downloads.
"""

import json
import random
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    trainers,
)
from tokenizers import pre_tokenizers as pre

ROOT = Path(__file__).resolve().parents[2] / "internal" / "tokenizer" / "testdata"
HUB = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolVLM-256M-Instruct",
    "openai-community/gpt2",
]
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CORPUS = [
    "The way out of the maze is to the left, then up, and then to the right.",
    "It's 2024; they'll say I'M sure we've got 1234567 or 3.14159, don't you?",
    "def walk(path):\n    for step in path:\n\t\tyield  step  # go on\r\n\r\n\n",
    "aaaaaaa abababab     ======== ... !!!\n\n",
    "café naïve Ångström привет мир 猫が好きです 한국어 مرحبا नमस्ते 🙂🙂 ①²٣",
]
TEXTS = [
    *CORPUS,
    "",
    " ",
    "  leading and trailing  ",
    "a   b\n\n 12  345 \n \n  x",
    "cafe\u0301 A\u030a \u212b \u1112\u1161\u11ab q\u0323\u0307 q\u0307\u0323 \ufb01",
    "IT'S I'Ll x'\u017fa 'tis ''s \u212a\u0130\u0131",
    "a\u00a0b\u2003 c\u3000\u3000d\u0085e\u200bf\u2028g\x1c\x1fh\ufeff\x0b\x0c",
    "\x00\x01\x7f\u00ad\ufffd\ue000\U0010ffff \u2581a\u2581\u2581b <0x41>",
    "👩\u200d👩\u200d👧 🇳🇴 e\u20e3 ✌\ufe0f 𝔘𝔫𝔦 ½ Ⅷ ๓๔",
    "<s>the</s> the <s> the<|im_start|>user\nHi<|im_end|>\n<|endoftext|><|im_end",
    "a  <left>  b  <right>  c \n<both>\t d<tool><tool>s <tool> cafe\u0301s caf\u00e9s",
    "a" * 301 + " " * 70 + "ab" * 50,
    "outright upright",
]


def build_tokenizer(family: str) -> Any:
    """Returns an untrained tokenizer of a family."""
    if family in ("llama2", "mistral", "metaspace"):
        return build_sentencepiece(family)
    t = Tokenizer(models.BPE())
    t.decoder = decoders.ByteLevel()
    if family == "smollm":
        digits = pre.Digits(individual_digits=True)
        t.pre_tokenizer = pre.Sequence([digits, pre.ByteLevel(add_prefix_space=False)])
    elif family == "prefixed":
        digits = pre.Digits(individual_digits=False)
        t.pre_tokenizer = pre.Sequence([digits, pre.ByteLevel(add_prefix_space=True)])
    else:
        words = WORDS.replace("DIGITS", r"\p{N}" if family == "qwen" else r"\p{N}{1,3}")
        level = pre.ByteLevel(add_prefix_space=False, use_regex=False)
        t.pre_tokenizer = pre.Sequence([pre.Split(Regex(words), "isolated"), level])
    if family == "qwen":
        t.normalizer = normalizers.NFC()
    return t


def build_sentencepiece(family: str) -> Any:
    """Returns an untrained tokenizer that writes a space as U+2581."""
    fallback = family != "metaspace"
    t = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=fallback))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    t.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    if family == "llama2":
        prepend, replace = normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")
        t.normalizer = normalizers.Sequence([prepend, replace])
    elif family == "mistral":
        t.pre_tokenizer = pre.Metaspace(prepend_scheme="first", split=False)
    else:
        t.pre_tokenizer, t.decoder = pre.Metaspace(), decoders.Metaspace()
    return t


def train_tokenizer(family: str) -> Any:
    """Returns a trained tokenizer with every kind of added token."""
    t = build_tokenizer(family)
    byte_level = isinstance(t.decoder, decoders.ByteLevel)
    trainer = trainers.BpeTrainer(
        vocab_size=400 if byte_level else 200,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=pre.ByteLevel.alphabet() if byte_level else [],
        show_progress=False,
    )
    t.train_from_iterator(CORPUS, trainer)

    file = json.loads(t.to_str())
    model = file["model"]
    extra = [f"<0x{b:02X}>" for b in range(256)] if model["byte_fallback"] else []
    if family == "llama3":  # a word that no merge reaches
        model["ignore_merges"], extra = True, ["outright"]
    for token in extra:
        model["vocab"][token] = len(model["vocab"])

    t = Tokenizer.from_str(json.dumps(file))
    t.add_special_tokens(
        [
            "<|im_start|>",
            "<|im_end|>",
            AddedToken("<|endoftext|>", normalized=True),
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<both>", lstrip=True, rstrip=True, normalized=False),
        ]
    )
    t.add_tokens([AddedToken(s, normalized=False) for s in ("<tool>", "<tool>s")])
    t.add_tokens([AddedToken("caf\u00e9s", normalized=True)])
    return t


def encode_cases(t: Any, texts: list[str]) -> list[dict[str, Any]]:
    """Encodes each text with its special tokens, and as plain text."""
    result = []
    for text in texts:
        case: dict[str, Any] = {"text": text}
        for key, plain in (("ids", False), ("plain", True)):
            t.encode_special_tokens = plain
            case[key] = t.encode(text, add_special_tokens=False).ids
        result.append(case)
    return result


def decode_cases(t: Any, rng: random.Random) -> list[dict[str, Any]]:
    """Decodes texts and, from a byte-level tokenizer, ids that break characters."""
    runs = [t.encode(text).ids for text in [*CORPUS, "<s>the</s> way"]]
    if isinstance(t.decoder, decoders.ByteLevel):
        size = t.get_vocab_size(with_added_tokens=False)
        runs += [[*rng.choices(range(size), k=60), size + 100] for _ in range(4)]
    return [{"ids": r, "text": t.decode(r, skip_special_tokens=False)} for r in runs]


def write_json(name: str, value: Any) -> None:
    """Writes one compact JSON file."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    (ROOT / name).write_text(text + "\n", encoding="utf-8")


def main() -> None:
    """Writes every file."""
    rng = random.Random(1)
    letters = sorted(set("".join(TEXTS))) + [" ", "\n", "'", "the", "<s>"] * 8
    texts = TEXTS + ["".join(rng.choices(letters, k=24)) for _ in range(12)]
    families = ("qwen", "smollm", "llama3", "prefixed", "llama2", "mistral")
    for family in (*families, "metaspace"):
        t = train_tokenizer(family)
        file = json.loads(t.to_str())
        if family == "smollm":  # the older way to write merges
            file["model"]["merges"] = [" ".join(m) for m in file["model"]["merges"]]
        decode = decode_cases(t, rng)
        golden = {"tokenizer": file, "encode": encode_cases(t, texts), "decode": decode}
        write_json(f"{family}.json", golden)
    paths = {name: hf_hub_download(name, "tokenizer.json") for name in HUB}
    write_json(
        "hub.json", {n: encode_cases(Tokenizer.from_file(p), texts) for n, p in paths.items()}
    )


if __name__ == "__main__":
    main()
