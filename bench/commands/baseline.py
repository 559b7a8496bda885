"""Runs a job with Python's libraries: ROUNDS JOB ARGUMENT...

It prints its best time as a line of JSON, and then the result's bytes. Imports are not timed.
"""

import array
import base64
import csv
import hashlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# A job's implementations, by library, and the function that serializes a result.
Job = tuple[dict[str, Callable[[], Any]], Callable[[Any], bytes]]


def pack_int32s(ids: list[int]) -> bytes:
    return array.array("i", ids).tobytes()


def generate_token(model_directory: str, question: str) -> Job:
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    auto_model: Any = AutoModelForImageTextToText
    auto_processor: Any = AutoProcessor
    messages = [{"role": "user", "content": [{"type": "text", "text": question}]}]

    def generate_first_token(dtype: torch.dtype) -> Any:
        model = auto_model.from_pretrained(model_directory, dtype=dtype)
        processor = auto_processor.from_pretrained(model_directory)
        prompt = processor(
            text=processor.apply_chat_template(messages, add_generation_prompt=True),
            return_tensors="pt",
        )
        return model.generate(**prompt, max_new_tokens=1, do_sample=False)[0, -1:].tolist()

    return {
        "transformers, float32": lambda: generate_first_token(torch.float32),
        "transformers, bfloat16": lambda: generate_first_token(torch.bfloat16),
    }, pack_int32s


def load_tokenizer(path: str) -> Job:
    from tokenizers import Tokenizer

    return {"tokenizers": lambda: Tokenizer.from_file(path)}, lambda t: b"%d" % t.get_vocab_size()


def tokenize_corpus(path: str, corpus: str) -> Job:
    from tokenizers import Tokenizer

    tokenizer, texts = Tokenizer.from_file(path), Path(corpus).read_text().split("\0")
    return (
        {"tokenizers, batched": lambda: tokenizer.encode_batch_fast(texts)},
        lambda encodings: pack_int32s([i for e in encodings for i in e.ids]),
    )


def decode_image(path: str) -> Job:
    from PIL import Image

    return {"Pillow": lambda: Image.open(path).convert("RGB")}, lambda image: image.tobytes()


def resize_image(path: str, width: str, height: str) -> Job:
    from PIL import Image
    from torchvision.transforms.v2 import functional

    pixels = functional.pil_to_tensor(Image.open(path))
    size, bicubic = [int(height), int(width)], functional.InterpolationMode.BICUBIC
    return (
        {"torchvision": lambda: functional.resize(pixels, size, bicubic)},
        lambda resized: resized.permute(1, 2, 0).numpy().tobytes(),
    )


def read_table(path: str) -> Job:
    import pyarrow.csv
    import pyarrow.json
    import pyarrow.parquet

    def list_rows(table: Any) -> Any:
        return table if isinstance(table, list) else table.to_pylist()

    def make_serializer(
        answer: str, get_images: Callable[[Any], list[bytes]]
    ) -> Callable[[Any], bytes]:
        return lambda table: b"".join(
            str(row[answer]).encode()
            + b"".join(hashlib.sha256(p).digest() for p in get_images(row))
            for row in list_rows(table)
        )

    def read_with_json() -> list[Any]:
        with open(path, "rb") as lines:
            return [json.loads(line) for line in lines]

    def read_with_csv() -> list[Any]:
        with open(path, newline="") as lines:
            return list(csv.DictReader(lines, delimiter="\t"))

    tabs = pyarrow.csv.ParseOptions(delimiter="\t", newlines_in_values=True)
    jobs: dict[str, Job] = {
        ".parquet": (
            {"pyarrow": lambda: pyarrow.parquet.read_table(path)},
            make_serializer(
                "Final Answer",
                lambda row: [row["problem_image_1"]["bytes"], row["reasoning_image_1"]["bytes"]],
            ),
        ),
        ".jsonl": (
            {"json": read_with_json, "pyarrow": lambda: pyarrow.json.read_json(path)},
            make_serializer("answer", lambda _: []),
        ),
        ".tsv": (
            {
                "csv": read_with_csv,
                "pyarrow": lambda: pyarrow.csv.read_csv(path, parse_options=tabs),
            },
            make_serializer("answer", lambda row: [base64.b64decode(row["image"])]),
        ),
    }
    return jobs[Path(path).suffix]


def main(rounds: str, name: str, *arguments: str) -> None:
    jobs: list[Callable[..., Job]] = [
        generate_token,
        load_tokenizer,
        tokenize_corpus,
        decode_image,
        resize_image,
        read_table,
    ]
    implementations, to_bytes = next(job for job in jobs if job.__name__ == name)(*arguments)
    best: tuple[int, str, Any] | None = None
    for library, work in implementations.items():
        for _ in range(max(int(rounds), 1)):
            start = time.perf_counter_ns()
            result = work()
            elapsed = time.perf_counter_ns() - start
            if best is None or elapsed < best[0]:
                best = elapsed, library, result
            del result
    assert best is not None
    print(json.dumps({"nanoseconds": best[0], "library": best[1]}), flush=True)
    sys.stdout.buffer.write(to_bytes(best[2]))


main(*sys.argv[1:])
