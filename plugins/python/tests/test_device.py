"""Tests of host_device."""

import pytest

from sketchlab import host_device


def test_host_device(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("SKETCHLAB_DEVICE", raising=False)
    assert host_device() == "cpu"
    monkeypatch.setenv("SKETCHLAB_DEVICE", "cuda:3")
    assert host_device() == "cuda:3"
