package main

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"maps"
	"math"
	"os/exec"
	"slices"
	"strings"
	"time"

	"sketchlab/engine"
	"sketchlab/engine/device"
)

// hardwareLimits are the measured peak throughputs, by library. The highest is the limit.
type hardwareLimits struct {
	// Products is in FLOP/s: of float32 on a CPU, and bfloat16 on a GPU.
	Products throughputs `json:"products"`
	// Reads is the memory bandwidth, in bytes per second.
	Reads throughputs `json:"reads"`
	// BF16 is PyTorch's FLOP/s for a matrix product in bfloat16.
	BF16 float64 `json:"bf16"`
}

type throughputs map[string]float64

func (r throughputs) findMax() float64 { return slices.Max(slices.Collect(maps.Values(r))) }

func (r throughputs) formatRates(unit string) string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(r)) {
		entries = append(entries, fmt.Sprintf("%s %.1f", name, r[name]/1e9))
	}
	return fmt.Sprintf("%.1f %s (%s)", r.findMax()/1e9, unit, strings.Join(entries, ", "))
}

func (l hardwareLimits) String() string {
	return "Matrix product: " + l.Products.formatRates("GFLOP/s") + "\nReading memory: " + l.Reads.formatRates("GB/s")
}

func (l hardwareLimits) computeBF16Slowdown() float64 { return l.Products.findMax() / l.BF16 }

func (l hardwareLimits) isMemoryBound(c cost) bool {
	return c.bytes/l.Reads.findMax() > c.flops/l.Products.findMax()
}

// computeMinSeconds returns the roofline bound on the time for c.
func (l hardwareLimits) computeMinSeconds(c cost) float64 {
	return max(c.bytes/l.Reads.findMax(), c.flops/l.Products.findMax())
}

func (b *harness) measureLimits(ctx context.Context) (l hardwareLimits, err error) {
	l = hardwareLimits{Products: throughputs{}, Reads: throughputs{}}
	if !b.options.sketchlabOnly {
		out, err := runCommand(ctx, exec.CommandContext(ctx, b.options.python, b.scriptPath("limits.py"), b.options.device), nil)
		if err == nil {
			err = json.Unmarshal(out, &l)
		}
		if err != nil {
			return l, err
		}
	}
	backend, err := device.Open(b.options.device)
	if err != nil {
		return l, err
	}
	defer backend.Close()
	n := 2048
	if b.options.device == "cuda" {
		n = 8192
	}
	const small, cols = 256, 1 << 12
	rows := 1 << 16 // a gibibyte
	// A simulated GPU would take minutes.
	if timeMatMul(backend, small, small, small)*math.Pow(float64(n/small), 3) > 30 {
		n, rows = small, small
	}
	l.Products[sketchlabName] = 2 * float64(n*n*n) / timeMatMul(backend, n, n, n)
	l.Reads[sketchlabName] = float64(4*rows*cols) / timeMatMul(backend, 1, rows, cols)
	return l, nil
}

// timeMatMul returns the minimum seconds for [m, k] × [n, k]ᵀ, over a second of repetitions.
func timeMatMul(b engine.Backend, m, n, k int) float64 {
	p := engine.MatMul{C: b.New(m, n), A: b.New(m, k), B: b.New(n, k), TransB: true, DecodeMode: m == 1}
	defer p.A.Free()
	defer p.B.Free()
	defer p.C.Free()
	noise := generateMatrix(1, min(n, 2048), k)
	for _, t := range []engine.Tensor{p.A, p.B} { // untouched pages all map to the zero page
		for firstRow := 0; firstRow < t.Rows; firstRow += noise.Rows {
			part := t.Slice(firstRow, min(firstRow+noise.Rows, t.Rows))
			b.Write(part, noise.Data[:part.Len()])
		}
	}
	best := time.Hour
	for loopStart := time.Now(); time.Since(loopStart) < time.Second; {
		start := time.Now()
		b.MatMul(p)
		synchronizeBackend(b, p.C)
		best = min(best, time.Since(start))
	}
	return best.Seconds()
}
