//go:build gpu

package cuda

import (
	"fmt"

	"sketchlab/engine"
)

// ApplyRoPE implements [engine.Backend].
func (b *Backend) ApplyRoPE(y, x, cosSin engine.Tensor, headSize int, inverse bool) {
	defer b.beginCall().endCall()
	checkShape(cosSin.Rows, roundUp(x.Cols, headSize), x, y)
	heads, half := x.Cols/headSize, cosSin.Cols/2
	sign := float32(1)
	if inverse {
		sign = -1
	}
	if 2*half > headSize {
		panic(fmt.Sprintf("cuda: the RoPE table has %d columns, more than headSize=%d", cosSin.Cols, headSize))
	}
	if 2*half < headSize {
		b.Copy(y, x)
	}
	b.launchKernel("apply_rope", newQuadGrid(x.Rows*heads, half), b.prepareOutput(y), x, cosSin, x.Rows*heads, heads, headSize, half, sign)
}
