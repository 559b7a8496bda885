package picture

import "sketchlab/engine"

// A Normalization maps level v of channel c to (v*Scale - Mean[c]) / Std[c].
type Normalization struct {
	Scale     float32
	Mean, Std [3]float32
}

// Patches splits p into normalized square patches, in row-major order. Each row of the result is
// one patch, [3, size, size]. Pixels beyond the last whole patch are dropped, as in a strided
// convolution.
func (p *RGB) Patches(size int, n Normalization) engine.Matrix {
	var levels [3][256]float32
	for c := range levels {
		for v := range levels[c] {
			levels[c][v] = (float32(v)*n.Scale - n.Mean[c]) / n.Std[c]
		}
	}
	cols, area := p.Width/size, size*size
	patches := engine.NewMatrix(p.Height/size*cols, 3*area)
	for i := range patches.Rows {
		patch := patches.Row(i)
		top, left := i/cols*size, i%cols*size
		for y := range size {
			src := p.row(top + y)[left*3:]
			for x := range size {
				offset := y*size + x
				patch[offset] = levels[0][src[x*3]]
				patch[area+offset] = levels[1][src[x*3+1]]
				patch[2*area+offset] = levels[2][src[x*3+2]]
			}
		}
	}
	return patches
}
