package picture

import (
	"fmt"
	"math"
)

// A Filter is a resampling filter.
type Filter int

// The filters. Each one's value is its radius in pixels.
const (
	Bilinear Filter = 1 + iota
	Bicubic
	Lanczos
)

// FilterFromPIL returns the filter for a processor config's "resample" code.
func FilterFromPIL(code int) (Filter, error) {
	switch code {
	case 1:
		return Lanczos, nil
	case 2:
		return Bilinear, nil
	case 3:
		return Bicubic, nil
	}
	return 0, fmt.Errorf("resample = %d is not supported; use 1 (Lanczos), 2 (bilinear) or 3 (bicubic)", code)
}

// evaluate returns the filter's weight at distance x.
func (f Filter) evaluate(x float64) float64 {
	x = math.Abs(x)
	switch {
	case x >= float64(f):
		return 0
	case f == Bilinear:
		return 1 - x
	case f == Lanczos:
		return sinc(x) * sinc(x/3)
	case x < 1: // Keys' cubic with a = -1/2
		return (1.5*x-2.5)*x*x + 1
	}
	return ((-0.5*x+2.5)*x-4)*x + 2
}

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(math.Pi*x) / (math.Pi * x)
}

// A window defines one output pixel as a weighted sum of consecutive input pixels.
type window struct {
	first   int
	weights []int16 // they sum to about 1<<shift
}

// The SIMD code processes a window's pixels four at a time, in loads of 16 bytes. The weights are
// therefore padded with zeros, and a row with arbitrary bytes.
const (
	weightPadding = 3
	rowPadding    = 16
)

// computeWindows returns a window for each output pixel along one axis. For antialiasing, the
// filter's support is scaled when downsampling. Weights are quantized as in torchvision: to the
// most bits, up to 22, that fit an int16.
func (f Filter) computeWindows(in, out int) (computeWindows []window, shift uint) {
	scale := float64(in) / float64(out)
	filterScale := max(scale, 1)
	radius := float64(f) * filterScale

	computeWindows = make([]window, out)
	exact := make([][]float64, out)
	largest := 0.0
	for i := range computeWindows {
		center := scale * (float64(i) + 0.5)
		first, end := max(int(center-radius+0.5), 0), min(int(center+radius+0.5), in)
		weights, sum := make([]float64, end-first), 0.0
		for j := range weights {
			weights[j] = f.evaluate((float64(first+j) - center + 0.5) / filterScale)
			sum += weights[j]
		}
		for j := range weights {
			weights[j] /= sum
			largest = max(largest, weights[j])
		}
		computeWindows[i] = window{first, make([]int16, len(weights), len(weights)+weightPadding)}
		exact[i] = weights
	}

	for shift < 22 && math.Round(math.Ldexp(largest, int(shift)+1)) <= math.MaxInt16 {
		shift++
	}
	for i, weights := range exact {
		for j, w := range weights {
			computeWindows[i].weights[j] = int16(math.Round(w * float64(int(1)<<shift)))
		}
	}
	return computeWindows, shift
}
