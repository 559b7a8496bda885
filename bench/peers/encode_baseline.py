"""The PyTorch baseline for an encoder: from an image file to features, excluding loading."""

import json

from qwen import Encoder
from timing import Workload, compute_checksums


def main() -> None:
    w = Workload()
    encoder = Encoder(w, w.work["plugin"])

    def step() -> list[float]:
        features = encoder(w.directory / "image.png").flatten()
        return compute_checksums(features[:: len(features) // 512][:512])

    result = w.time_repeats(step)
    print(json.dumps(result | {"outputs": result["outputs"][-8:]}))


if __name__ == "__main__":
    main()
