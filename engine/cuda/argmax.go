//go:build gpu

package cuda

import (
	"fmt"

	"sketchlab/engine"
)

// ArgMax implements [engine.Backend].
func (b *Backend) ArgMax(columns []int32, maxima []float32, x engine.Tensor) {
	defer b.beginCall().endCall()
	if x.Cols < 1 || x.Cols > 1<<24 {
		panic(fmt.Sprintf("cuda: ArgMax: x has %d columns, expected 1 to 2²⁴", x.Cols))
	}
	results := b.newTemporary(x.Rows, 2) // the maximum and its column
	pairs := make([]float32, 2*x.Rows)
	b.launchKernel("arg_max", newRowGrid(x), b.prepareOutput(results), x, x.Cols)
	b.Read(pairs, results)
	for i := range x.Rows {
		maxima[i], columns[i] = pairs[2*i], int32(pairs[2*i+1])
	}
}
