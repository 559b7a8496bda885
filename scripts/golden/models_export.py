"""Loads exported models with transformers and PEFT, for internal/parity.

    python scripts/golden/models_export.py JOBS

JOBS is a JSON list. Each has a "model" directory, perhaps an "adapter" with the
"rows" that its tables need, some "text" to read, and an "out" directory.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from models import PROMPTS, load_model, run_backbone, save_golden
from models_build import tf
from peft import PeftModel


def run_job(job: dict[str, Any]) -> None:
    model, processor = load_model(Path(job["model"]))
    if job["adapter"]:
        if job["rows"] > model.get_input_embeddings().num_embeddings:
            model.resize_token_embeddings(job["rows"], mean_resizing=False)
        PeftModel.from_pretrained(model, job["adapter"])  # changes the model in place
        processor = tf.AutoProcessor.from_pretrained(job["adapter"])
    golden, tensors = run_backbone(model, processor, PROMPTS)
    tokenizer = getattr(processor, "tokenizer", processor)
    inputs = tokenizer(job["text"], add_special_tokens=False, return_tensors="pt")
    with torch.no_grad():
        tensors["logits"] = model(input_ids=inputs.input_ids).logits[0].clone()
    save_golden(Path(job["out"]), golden, tensors)


if __name__ == "__main__":
    torch.set_num_threads(1)
    for job_config in json.loads(sys.argv[1]):
        run_job(job_config)
