"""Writes the prompts that transformers renders from the templates in internal/chat/testdata.

    python scripts/golden/chat.py

hub.json holds the same for published models, whose templates this script downloads.
"""

import json
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import render_jinja_template

ROOT = Path(__file__).resolve().parents[2] / "internal" / "chat" / "testdata"
HUB = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": False,
    "HuggingFaceTB/SmolVLM-256M-Instruct": True,
}
SYSTEMS = ["", "Be brief.", " \tpadded\n"]
TEXTS = ["Which way?", "\n {{ x }} 猫 \x1f\u3000", "", " \n"]


def render_cases(template: str, supports_images: bool, **variables: Any) -> list[dict[str, Any]]:
    """Renders each prompt. Content is a list if the template takes images."""

    def build_message(role: str, count: int, text: str) -> dict[str, Any]:
        items = [{"type": "image"}] * count + [{"type": "text", "text": text}]
        return {"role": role, "content": items if supports_images else text}

    result = []
    for system in SYSTEMS:
        for text in TEXTS:
            for count in (0, 2) if supports_images else (0,):
                messages = [build_message("system", 0, system)] if system else []
                rendered = render_jinja_template(
                    conversations=[[*messages, build_message("user", count, text)]],
                    chat_template=template,
                    add_generation_prompt=True,
                    **variables,
                )
                case = {"system": system, "pictures": count, "text": text}
                result.append({**case, "prompt": rendered[0][0]})
    return result


def write_json(name: str, value: Any) -> None:
    """Writes one compact JSON file."""
    (ROOT / name).write_text(json.dumps(value, separators=(",", ":")) + "\n")


def main() -> None:
    """Writes both files."""
    golden = {}
    for path in sorted(ROOT.glob("*.jinja")):
        template = path.read_text()
        tokens = {"bos_token": "<s>", "eos_token": "</s>"}
        golden[path.name] = render_cases(template, "'image'" in template, **tokens)
    write_json("golden.json", golden)

    golden = {}
    for name, supports_images in HUB.items():
        golden[name] = render_cases(
            AutoTokenizer.from_pretrained(name).chat_template, supports_images
        )
    write_json("hub.json", golden)


if __name__ == "__main__":
    main()
