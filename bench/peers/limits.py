"""Prints the peak matrix product throughput and memory bandwidth: limits.py cpu|cuda."""

import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timing import read_clock


def measure_throughput(amount: int, work: Callable[[], object]) -> float:
    """Returns amount per second in the fastest of at least two calls, over at least a second."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < 1:
        start = read_clock()
        work()
        times.append(read_clock() - start)
    return amount / min(times)


def measure_matmul_flops(n: int, dtype: torch.dtype, device: str) -> float:
    a, b, c = torch.randn(3, n, n, dtype=dtype, device=device)
    return measure_throughput(2 * n**3, lambda: torch.mm(a, b.T, out=c))


def main() -> None:
    device = sys.argv[1]
    table = torch.arange(float(1 << (30 if device == "cuda" else 28)), device=device).view(-1, 4096)
    row = table[0].clone()
    bandwidths = {
        "PyTorch sum": measure_throughput(table.nbytes, table.sum),
        "PyTorch mv": measure_throughput(table.nbytes, lambda: table @ row),
    }
    if device == "cuda":
        bf16 = measure_matmul_flops(8192, torch.bfloat16, device)
        products = {"PyTorch": bf16}
    else:
        bf16 = measure_matmul_flops(1024, torch.bfloat16, device)
        library = "MKL" if torch.backends.mkl.is_available() else "no MKL"
        products = {f"PyTorch with {library}": measure_matmul_flops(2048, torch.float32, device)}
        config: Any = np.show_config("dicts")
        name = f"NumPy with {config['Build Dependencies']['blas']['name']}"
        a, b, c = torch.randn(3, 2048, 2048).numpy()
        products[name] = measure_throughput(2 * 2048**3, lambda: np.matmul(a, b.T, out=c))
        bandwidths[name] = measure_throughput(table.nbytes, lambda: table.numpy() @ row.numpy())
    print(json.dumps({"products": products, "reads": bandwidths, "bf16": bf16}))


if __name__ == "__main__":
    main()
