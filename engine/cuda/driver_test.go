//go:build gpu

package cuda_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cuda"
)

func TestNewFailsWithoutGPU(t *testing.T) {
	if runInSubprocess(t, "CUDA_VISIBLE_DEVICES=") {
		if _, err := cuda.New(0); err == nil || !regexp.MustCompile("no NVIDIA driver|finds no GPU").MatchString(err.Error()) {
			t.Errorf("got %v, expected an error about the missing driver or GPU", err)
		}
	}
}

func TestNewRejectsUnknownOrdinal(t *testing.T) {
	newTestBackend(t, 0, false)
	if _, err := cuda.New(99); err == nil || !strings.Contains(err.Error(), "there is no GPU 99") {
		t.Errorf("got %v, expected an error that names GPU 99", err)
	}
}

// This test uses the real NVRTC, with or without a GPU.
func TestKernelsCompile(t *testing.T) {
	if !runInSubprocess(t) {
		return
	}
	_, _ = cuda.Devices()                                   // the driver, if present, determines the library versions to load
	spills := regexp.MustCompile(`\d{3} bytes stack frame`) // a word or two is harmless
	for _, capability := range []int{80, 90} {
		for operand, sizes := range map[engine.DType][]int{engine.BF16: {0, 16, 64, 80, 128}, engine.F32: {0, 64}} {
			for _, size := range sizes {
				t.Run(fmt.Sprintf("sm_%d/%v/%d", capability, operand, size), func(t *testing.T) {
					t.Parallel()
					image, log, err := cuda.Compile(operand, size, capability, "--ptxas-options=--verbose")
					requireNoError(t, err)
					if !strings.HasPrefix(image, "\x7fELF") || strings.Contains(log, "warning") {
						t.Errorf("the image starts with %.4q, and the log is\n%s", image, log)
					}
					if operand == engine.BF16 && spills.MatchString(log) {
						t.Errorf("a kernel spills registers:\n%s", log)
					}
				})
			}
		}
	}
	t.Run("GPU newer than NVRTC", func(t *testing.T) {
		image, _, err := cuda.Compile(engine.BF16, 16, 990)
		requireNoError(t, err)
		if !strings.Contains(image, ".target sm_80") {
			t.Errorf("the image is not PTX: %.100q", image)
		}
	})
}
