package engine

import (
	"math"
	"testing"
)

func TestDowncastRoundsToNearestEven(t *testing.T) {
	for dtype, infinity := range map[DType]uint16{BF16: 0x7f80, F16: 0x7c00} {
		for bits := range infinity - 1 {
			low, high := dtype.Upcast(bits), dtype.Upcast(bits+1)
			tie := low + (high-low)/2
			for x, expected := range map[float32]uint16{low: bits, -high: 0x8000 | (bits + 1), tie: bits + bits&1, math.Nextafter32(tie, high): bits + 1} {
				if got := dtype.Downcast(x); got != expected {
					t.Fatalf("%v of %g is %#x, expected %#x", dtype, x, got, expected)
				}
			}
		}
		if dtype.Downcast(math.MaxFloat32) != infinity || !math.IsNaN(float64(dtype.Upcast(dtype.Downcast(float32(math.NaN()))))) {
			t.Errorf("%v loses an overflow or a NaN", dtype)
		}
	}
}
