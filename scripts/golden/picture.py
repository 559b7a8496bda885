"""Write engine/picture/testdata: images as Pillow reads them and torchvision resizes them.

Run from the repository's root: python scripts/golden/picture.py
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from torchvision.transforms.v2 import functional
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

OUT = Path("engine/picture/testdata")
ORIENTATION = 0x0112


def build_test_image() -> Image.Image:
    """Return an image with odd sides, no symmetry, sharp colors and every alpha."""
    y, x = np.mgrid[:15, :21]
    pixels = np.stack([x * 12, y * 17, 255 - x * 6 - y * 8, np.minimum(x * 16, 255)], -1)
    pixels[2:7, 3:10, :3] = (255, 0, 0)
    return Image.fromarray(pixels.astype(np.uint8))


def save_image(name: str, image: Image.Image, **options: Any) -> None:
    """Write a file, and beside it the upright RGB image that it holds."""
    path = OUT / "decode" / name
    image.save(path, **options)
    read = ImageOps.exif_transpose(Image.open(path))
    if read.mode == "I;16":  # which convert would clip, not scale
        read = Image.fromarray(np.round(np.asarray(read) / 257).astype(np.uint8))
    white = Image.new("RGBA", read.size, "white")
    Image.alpha_composite(white, read.convert("RGBA")).convert("RGB").save(f"{path}.want")


def build_exif(orientation: int) -> Image.Exif:
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif


def write_decoding() -> None:
    Image.init()
    Image.register_extension("PNG", ".want")
    rgba = build_test_image()
    rgb, palette = rgba.convert("RGB"), rgba.convert("RGB").quantize(16)
    deep = Image.fromarray(np.arange(15 * 21, dtype=np.uint16).reshape(15, 21) * 208)
    save_image("rgb.bmp", rgb)
    save_image("alpha.png", rgba)
    save_image("alpha.tiff", rgba, compression="tiff_lzw")
    save_image("grey-alpha.png", rgba.convert("LA"))
    save_image("palette.png", palette, transparency=bytes(range(0, 256, 16)))
    save_image("palette.gif", palette, transparency=3)
    save_image("color-key.png", rgb, transparency=(255, 0, 0))
    save_image("16-bit.png", deep)
    save_image("grey.jpg", rgb.convert("L"))
    save_image("cmyk.jpg", rgb.convert("CMYK"))
    for chroma in ("4:4:4", "4:2:2", "4:2:0"):
        save_image(f"{chroma.replace(':', '')}.jpg", rgb, subsampling=chroma)
    save_image("lossy.webp", rgb)
    save_image("lossy-alpha.webp", rgba)
    for orientation in range(2, 9):
        save_image(f"exif-{orientation}.png", rgb, exif=build_exif(orientation))
    save_image("exif-6.jpg", rgb, exif=build_exif(6), progressive=True)
    save_image("exif-6.tiff", rgb, exif=build_exif(6))
    save_image("exif-6.webp", rgba, exif=build_exif(6), lossless=True)


def write_resizing() -> None:
    # Noise that often saturates shows every difference in weights and clipping.
    noise = np.random.default_rng(1).integers(-128, 384, (37, 53, 3))
    source = Image.fromarray(noise.clip(0, 255).astype(np.uint8))
    source.save(OUT / "noise.png")
    for name in ("bilinear", "bicubic", "lanczos"):
        for width, height in ((28, 28), (70, 41), (53, 9), (5, 37), (1, 1)):
            resized = functional.resize(
                functional.pil_to_tensor(source),
                [height, width],
                functional.InterpolationMode(name),
                antialias=True,
            )
            functional.to_pil_image(resized).save(OUT / "resize" / f"{name} {width} {height}.png")


def write_grids() -> None:
    sizes = [
        (1, 1),
        (13, 27),
        (42, 70),
        (98, 126),
        (320, 320),
        (31, 639),
        (7680, 4320),
        (4000, 20),
    ]
    lines = []
    for width, height in sizes:
        for fewest, most in ((4, 20), (128, 5120), (1280, 16384)):
            limits = [fewest * 28 * 28, most * 28 * 28]
            fit_height, fit_width = smart_resize(height, width, 28, *limits)
            lines.append(json.dumps([width, height, *limits, fit_width, fit_height]))
    (OUT / "grids.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    for folder in ("decode", "resize"):
        (OUT / folder).mkdir(parents=True, exist_ok=True)
    write_decoding()
    write_resizing()
    write_grids()
