//go:build gpu

package cuda

import (
	"testing"

	"sketchlab/engine"
)

// Compile compiles the attention kernels for headSize or, if it is 0, all the other kernels.
func Compile(operandType engine.DType, headSize, capability int, options ...string) (image, log string, err error) {
	p := program{operandType: operandType}
	if headSize > 0 {
		_, p.sliceSize = sliceHead(headSize, operandType)
	}
	return p.compile(capability, options...)
}

// SetMaxUnfoldElements sets the size limit of the im2col buffer for the duration of the test.
func SetMaxUnfoldElements(t *testing.T, elements int) {
	old := maxUnfoldElements
	maxUnfoldElements = elements
	t.Cleanup(func() { maxUnfoldElements = old })
}

// AllocatedBytes returns the bytes that b has allocated from the driver.
func (b *Backend) AllocatedBytes() int { return b.pool.usedBytes + b.pool.idleBytes }

// PersistentCopyCount returns the number of weights with a persistent operand copy.
func (b *Backend) PersistentCopyCount() int { return len(b.persistent) }
