"""The device that the host works on."""

import os


def host_device() -> str:
    """Return "cpu" or "cuda:N", as PyTorch spells them, for a plugin's model to follow.

    It is "cpu" while the host only plans, and must change no more than rounding.
    """
    return os.environ.get("SKETCHLAB_DEVICE") or "cpu"
