"""Write OpenCV's outputs for a random mask, for the tests of package mask."""

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

OUT = Path(__file__).parents[2] / "internal/synthetic/mazeplanning/mask/testdata"
SIDE = 224

Mask = NDArray[np.uint8]


def save_mask(name: str, mask: Mask) -> None:
    cv2.imwrite(str(OUT / f"{name}.png"), mask * 255, [cv2.IMWRITE_PNG_BILEVEL, 1])


def filter_components(mask: Mask, connectivity: int, area: int, side: int) -> Mask:
    """Keep the components of at least that area and that longer side."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask, connectivity=connectivity)
    longer = stats[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max(axis=1)
    kept = (stats[:, cv2.CC_STAT_AREA] >= area) & (longer >= side)
    return np.asarray(kept[labels] * mask, dtype=np.uint8)


def main() -> None:
    # Sparse at the top, to show a kernel's shape; dense at the bottom, to make blobs.
    density = np.linspace(0.2, 0.9, SIDE)[:, None] ** 4
    mask = (np.random.default_rng(0).random((SIDE, SIDE)) < density).astype(np.uint8)
    OUT.mkdir(exist_ok=True)
    save_mask("mask", mask)
    for name, shape, radius in [
        ("square-3", cv2.MORPH_RECT, 3),
        ("disc-3", cv2.MORPH_ELLIPSE, 3),
        ("disc-5", cv2.MORPH_ELLIPSE, 5),
    ]:
        kernel = cv2.getStructuringElement(shape, (2 * radius + 1, 2 * radius + 1))
        save_mask(name, np.asarray(cv2.dilate(mask, kernel), dtype=np.uint8))
    for connectivity in (4, 8):
        save_mask(f"blobs-{connectivity}", filter_components(mask, connectivity, area=12, side=6))


if __name__ == "__main__":
    main()
