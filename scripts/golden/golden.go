// Package golden holds the Python scripts that write the tests' golden files.
package golden

import "embed"

// Models are the PyTorch models that also serve as the benchmark's baselines.
//
//go:embed aligner.py perceiver.py
var Models embed.FS
