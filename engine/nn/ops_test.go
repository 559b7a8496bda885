package nn_test

import (
	"fmt"
	"math/rand/v2"

	"sketchlab/engine"
	"sketchlab/engine/nn"
)

// An opCase builds one op on unaligned shapes. Every backend runs every case.
type opCase struct {
	name  string
	build func(f *fixture) nn.Value
}

var absent nn.Value

func newOpCases() []opCase {
	cases := []opCase{
		{"add", func(f *fixture) nn.Value { return nn.Add(f.newValue(5, 37), f.newValue(5, 37)) }},
		{"add to itself", func(f *fixture) nn.Value { x := f.newValue(3, 19); return nn.Add(x, x) }},
		{"scale", func(f *fixture) nn.Value { return nn.Scale(f.newValue(5, 37), -1.5) }},
		{"mean", func(f *fixture) nn.Value {
			return nn.Mean(f.newValue(12, 21), &[]engine.Range{{Start: 0, End: 1}, {Start: 1, End: 9}, {Start: 8, End: 11}})
		}},
		{"function", func(f *fixture) nn.Value { return nn.Call(&squareFunction{}, 5, nil, f.newValue(3, 5)) }},
		{"norm with an offset", func(f *fixture) nn.Value {
			return nn.Normalize(engine.Norm{Epsilon: 1e-2, Offset: 1}, f.newValue(4, 21), f.newParam(1, 21), nil)
		}},
		{"attention in a window", func(f *fixture) nn.Value {
			var s nn.Scope
			s.AppendPastKeys(4)
			s.Causal(70, nil)
			s.SetBidirectional(engine.Range{Start: 10, End: 19})
			return nn.Attend(nn.Attention{HeadSize: 8, Scale: 0.5, Scope: &s, Window: 5}, f.newValue(70, 16), f.newValue(74, 8), f.newValue(74, 8))
		}},
		{"reshape twice", func(f *fixture) nn.Value {
			x := f.newValue(6, 7)
			return nn.Add(nn.Reshape(x, 21), nn.Reshape(x, 21))
		}},
		{"reshape", func(f *fixture) nn.Value { return nn.Reshape(f.newValue(6, 7), 21) }},
		{"chunk twice", func(f *fixture) nn.Value {
			x := f.newValue(5, 21)
			return nn.Add(nn.Chunk(x, 0, 3), nn.Chunk(x, 2, 3))
		}},
		{"gather", func(f *fixture) nn.Value {
			var s nn.Selection
			for _, take := range [][3]int{{0, 4, 1}, {0, 5, 2}, {1, 0, 3}, {0, 4, 1}, {0, 0, 1}} {
				s.Take(take[0], take[1], take[2])
			}
			return nn.Gather(&s, f.newValue(7, 21), f.newValue(3, 21), f.newValue(2, 21))
		}},
		{"upsample", func(f *fixture) nn.Value {
			return nn.Upsample(engine.ImageSize{Height: 3, Width: 5}, f.newValue(30, 7))
		}},
		{"subsample", func(f *fixture) nn.Value {
			return nn.Subsample(engine.ImageSize{Height: 4, Width: 5}, f.newValue(40, 7))
		}},
		{"images that fan out", func(f *fixture) nn.Value {
			size, x := engine.ImageSize{Height: 4, Width: 6}, f.newValue(48, 4)
			h := nn.NormalizeGroups(engine.GroupNorm{Size: size, Groups: 2, Epsilon: 0.1}, x, f.newParam(1, 4), f.newParam(1, 4))
			return nn.Convolve(size, x, f.newParam(4, 36), nil, nn.Convolve(size, h, f.newParam(4, 36), nil, nn.Add(h, x)))
		}},
		{"RoPE", func(f *fixture) nn.Value { return nn.ApplyRoPE(f.newValue(5, 3*42), f.newInput(5, 42)) }},
		{"partial RoPE", func(f *fixture) nn.Value { return nn.ApplyPartialRoPE(f.newValue(5, 3*72), f.newInput(5, 36), 72) }},
		{"linear onto its input", func(f *fixture) nn.Value {
			x := f.newValue(7, 9)
			return nn.Linear(x, f.newParam(9, 9), nil, x)
		}},
		{"fan-out", func(f *fixture) nn.Value {
			x, w := f.newValue(4, 6), f.newParam(6, 6)
			h := nn.Activate(engine.SiLU, nn.Linear(x, w, nil, absent), x)
			return nn.Linear(nn.Activate(engine.GELU, h, h), w, nil, nn.ApplyRoPE(h, f.newInput(4, 6)))
		}},
		{"multiply", func(f *fixture) nn.Value { return nn.Multiply(f.newValue(7, 3), f.newParam(3, 37)) }},
		{"cross-entropy of a sum", func(f *fixture) nn.Value {
			x := f.newValue(5, 11)
			f.labels = &nn.Labels{LossTerm: nn.LossTerm{Weight: 0.7}, IDs: []int32{0, 76, 3, 3, 40}}
			nn.CrossEntropy(x, f.newParam(77, 11), f.labels, nn.LogitTerm{X: nn.Linear(x, f.newParam(3, 11), nil, absent), Weight: f.newParam(77, 3)})
			return x
		}},
		{"cross-entropy", func(f *fixture) nn.Value {
			x := f.newValue(5, 11)
			f.labels = &nn.Labels{LossTerm: nn.LossTerm{Weight: 0.7}, IDs: []int32{0, 76, 3, 3, 40}}
			nn.CrossEntropy(x, f.newParam(77, 11), f.labels)
			return x
		}},
	}
	for _, s := range [][3]int{{1, 1, 1}, {5, 3, 7}, {13, 67, 31}, {50, 531, 277}, {601, 40, 300}} {
		cases = append(cases, opCase{fmt.Sprint("linear ", s), func(f *fixture) nn.Value {
			return nn.Linear(f.newValue(s[0], s[1]), f.newParam(s[2], s[1]), f.newParam(1, s[2]), f.newValue(s[0], s[2]))
		}})
	}
	for _, s := range [][4]int{{1, 1, 1, 1}, {5, 7, 3, 16}, {8, 6, 16, 3}, {6, 5, 70, 83}, {37, 41, 9, 32}} {
		size, in, out := engine.ImageSize{Height: s[0], Width: s[1]}, s[2], s[3]
		cases = append(cases, opCase{fmt.Sprint("convolution ", s), func(f *fixture) nn.Value {
			return nn.Convolve(size, f.newValue(2*size.Pixels(), in), f.newParam(out, 9*in), f.newParam(1, out), f.newValue(2*size.Pixels(), out))
		}})
	}
	for _, s := range [][4]int{{2, 3, 6, 2}, {5, 7, 16, 16}, {37, 41, 48, 4}} {
		n, width := engine.GroupNorm{Size: engine.ImageSize{Height: s[0], Width: s[1]}, Groups: s[3], Epsilon: 0.1}, s[2]
		cases = append(cases, opCase{fmt.Sprint("group norm ", s), func(f *fixture) nn.Value {
			return nn.NormalizeGroups(n, f.newValue(2*n.Size.Pixels(), width), f.newParam(1, width), f.newParam(1, width))
		}})
	}
	for _, width := range []int{3, 16, 83} {
		cases = append(cases,
			opCase{fmt.Sprint("rms norm ", width), func(f *fixture) nn.Value {
				return nn.Normalize(engine.Norm{Epsilon: 1e-2}, f.newValue(211, width), f.newParam(1, width), nil)
			}},
			opCase{fmt.Sprint("layer norm ", width), func(f *fixture) nn.Value {
				return nn.Normalize(engine.Norm{Centered: true, Epsilon: 0.1}, f.newValue(9, width), f.newParam(1, width), f.newParam(1, width))
			}})
	}
	for _, act := range []engine.Activation{engine.SiLU, engine.GELU, engine.GELUTanh, engine.QuickGELU} {
		cases = append(cases,
			opCase{fmt.Sprint("activation ", act), func(f *fixture) nn.Value { return nn.Activate(act, f.newValue(7, 45), absent) }},
			opCase{fmt.Sprint("gated activation ", act), func(f *fixture) nn.Value { return nn.Activate(act, f.newValue(7, 45), f.newValue(7, 45)) }})
	}
	for _, size := range []int{6, 16, 72} {
		cases = append(cases, opCase{fmt.Sprint("attention ", size), func(f *fixture) nn.Value {
			var s nn.Scope
			s.Causal(1, nil)
			s.Causal(101, nil)
			s.Full(9, 9)
			s.Full(3, 17)
			return nn.Attend(nn.Attention{HeadSize: size, Scope: &s}, f.newValue(114, 6*size), f.newValue(128, 2*size), f.newValue(128, 2*size))
		}})
	}
	cases = append(cases, opCase{"attention over a long sequence and a short one", func(f *fixture) nn.Value {
		var s nn.Scope
		s.Causal(150, nil)
		s.Causal(5, nil)
		return nn.Attend(nn.Attention{HeadSize: 8, Scope: &s}, f.newValue(155, 48), f.newValue(155, 16), f.newValue(155, 16))
	}})
	return append(cases, opCase{"attention for some queries, to frozen keys", func(f *fixture) nn.Value {
		var s nn.Scope
		var queries nn.Selection
		s.Causal(20, nil)
		s.Causal(7, nil)
		queries.Take(0, 22, 2)
		queries.Take(0, 4, 1)
		return nn.Attend(nn.Attention{HeadSize: 8, Scope: &s, Queries: &queries}, f.newValue(3, 16), f.newInput(27, 8), f.newValue(27, 8))
	}})
}

// squareFunction squares each element, outside the graph.
type squareFunction struct{ x engine.Matrix }

func (s *squareFunction) Forward(in []engine.Matrix) (engine.Matrix, error) {
	s.x = in[0]
	return s.multiplyByInput(s.x, 1), nil
}

func (s *squareFunction) Backward(dy engine.Matrix) ([]engine.Matrix, error) {
	return []engine.Matrix{s.multiplyByInput(dy, 2)}, nil
}

func (s *squareFunction) multiplyByInput(m engine.Matrix, factor float32) engine.Matrix {
	y := engine.NewMatrix(m.Rows, m.Cols)
	for i, v := range m.Data {
		y.Data[i] = factor * v * s.x.Data[i]
	}
	return y
}

// A fixture is a graph under test, with seeded trainable inputs.
type fixture struct {
	backend engine.Backend
	graph   *nn.Graph
	random  *rand.Rand
	params  []*nn.Param
	labels  *nn.Labels
	grads   engine.Tensor // if set, the unallocated rest of the gradient buffer
}

func newFixture(b engine.Backend) *fixture {
	return &fixture{backend: b, graph: nn.NewGraph(), random: rand.New(rand.NewPCG(1, 2))}
}

func (f *fixture) newMatrix(rows, cols int) engine.Matrix {
	m := engine.NewMatrix(rows, cols)
	for i := range m.Data {
		m.Data[i] = float32(f.random.NormFloat64())
	}
	return m
}

func (f *fixture) newParam(rows, cols int) *nn.Param {
	p := &nn.Param{Name: fmt.Sprint("p", len(f.params)), Value: f.backend.New(rows, cols), Grad: f.backend.New(rows, cols)}
	if f.grads.Exists() {
		p.Grad, f.grads = f.grads.View(0, rows, cols), f.grads.View(rows*cols, 1, f.grads.Len()-rows*cols)
	}
	f.backend.Write(p.Value, f.newMatrix(rows, cols).Data)
	f.params = append(f.params, p)
	return p
}

// newValue passes a parameter through an op, so that its gradient is written to the workspace like
// that of an intermediate value.
func (f *fixture) newValue(rows, cols int) nn.Value {
	return nn.Reshape(f.graph.Param(f.newParam(rows, cols)), cols)
}

func (f *fixture) newInput(rows, cols int) nn.Value {
	m := f.newMatrix(rows, cols)
	return f.graph.Input(&m)
}

func (f *fixture) readTensor(t engine.Tensor) []float32 {
	values := make([]float32, t.Len())
	f.backend.Read(values, t)
	return values
}
