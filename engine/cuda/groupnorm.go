//go:build gpu

package cuda

import (
	"fmt"

	"sketchlab/engine"
)

// NormalizeGroups implements [engine.Backend].
func (b *Backend) NormalizeGroups(n engine.GroupNorm, y, x, weight, bias engine.Tensor) {
	defer b.beginCall().endCall()
	checkShape(x.Rows, x.Cols, y)
	checkShape(1, x.Cols, weight, bias)
	mean, scale := groupStats{b, n, x}.computeMoments()
	b.launchKernel("normalize_groups", newQuadGrid(x.Rows, x.Cols), b.prepareOutput(y), x, mean, scale, weight, bias, x.Rows, x.Cols, n.Size.Pixels())
}

// NormalizeGroupsGrad implements [engine.Backend].
func (b *Backend) NormalizeGroupsGrad(n engine.GroupNorm, dx, dweight, dbias, dy, x, weight engine.Tensor, add bool) {
	defer b.beginCall().endCall()
	checkShape(x.Rows, x.Cols, dx, dy)
	checkShape(1, x.Cols, weight, dweight, dbias)
	g := groupStats{b, n, x}
	mean, scale := g.computeMoments()
	dotSums, gradSums := g.sumPixels("sum_centered", x, mean, dy), g.sumPixels("sum_rows", dy)
	b.launchKernel("scale_elements", newThreadGrid(dotSums.Len()), b.prepareOutput(dotSums), scale, dotSums.Len())
	if dweight.Exists() {
		b.AddRowSum(dweight, dotSums)
	}
	if dbias.Exists() {
		b.AddRowSum(dbias, gradSums)
	}
	if dx.Exists() {
		b.launchKernel("normalize_groups_grad", newQuadGrid(x.Rows, x.Cols), b.prepareOutput(dx), dy, x, mean, scale, weight,
			g.averageGroups(dotSums, weight), g.averageGroups(gradSums, weight), x.Rows, x.Cols, n.Size.Pixels(), add)
	}
}

// groupStats computes a group norm's statistics of x, each [images, channels].
type groupStats struct {
	backend *Backend
	norm    engine.GroupNorm
	x       engine.Tensor
}

func (g groupStats) computeMoments() (mean, scale engine.Tensor) {
	if g.x.Cols%g.norm.Groups != 0 {
		panic(fmt.Sprintf("cuda: %d channels are not divisible by %d groups", g.x.Cols, g.norm.Groups))
	}
	mean = g.averageGroups(g.sumPixels("sum_rows", g.x), engine.Tensor{})
	scale = g.averageGroups(g.sumPixels("sum_centered", g.x, mean, null), engine.Tensor{})
	g.backend.launchKernel("invert_deviations", newThreadGrid(scale.Len()), g.backend.prepareOutput(scale), scale.Len(), g.norm.Epsilon)
	return mean, scale
}

func (g groupStats) sumPixels(kernel string, inputs ...any) engine.Tensor {
	sums := g.backend.newTemporary(countImages(g.norm.Size, g.x), g.x.Cols)
	g.backend.reduceColumns(kernel, sums, g.norm.Size.Pixels(), false, inputs...)
	return sums
}

func (g groupStats) averageGroups(sums, weight engine.Tensor) engine.Tensor {
	b := g.backend
	means := b.newTemporary(sums.Rows, sums.Cols)
	b.launchKernel("average_groups", newThreadGrid(sums.Len()), b.prepareOutput(means), sums, weight, sums.Len(), sums.Cols, sums.Cols/g.norm.Groups, g.norm.Size.Pixels())
	return means
}

func countImages(size engine.ImageSize, x engine.Tensor) int {
	if x.Rows%size.Pixels() != 0 {
		panic(fmt.Sprintf("cuda: %d rows are not a whole number of %d × %d images", x.Rows, size.Height, size.Width))
	}
	return x.Rows / size.Pixels()
}
