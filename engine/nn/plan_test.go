package nn_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"sketchlab/engine"
	"sketchlab/engine/cpu"
	"sketchlab/engine/nn"
)

func Example() {
	b := cpu.New()
	defer b.Close()
	weight := &nn.Param{Name: "weight", Value: b.New(1, 2)}
	b.Write(weight.Value, []float32{10, 1})

	x := engine.Matrix{Cols: 2}
	g := nn.NewGraph()
	y := nn.Linear(g.Input(&x), weight, nil, nn.Value{})
	plan, err := g.Compile(b, y)
	if err != nil {
		panic(err)
	}

	var result engine.Matrix
	for _, row := range [][]float32{{1, 2}, {3, 4}} {
		x.Append(row) // one plan serves any number of rows
		if err := plan.Run(); err != nil {
			panic(err)
		}
		plan.Read(&result, y)
		fmt.Println(result.Data)
	}
	// Output:
	// [12]
	// [12 34]
}

// Attention gives the same result in one pass as incrementally with a KV cache.
func TestCachedAttentionEqualsUncached(t *testing.T) {
	const tokenCount, prompt, size = 90, 11, 16
	forEachBackend(t, func(t *testing.T, b engine.Backend) {
		f := newFixture(b)
		all := [3]engine.Matrix{f.newMatrix(tokenCount, 4*size), f.newMatrix(tokenCount, 2*size), f.newMatrix(tokenCount, 2*size)}
		attend := func(start, end int, cache *nn.KVCache) []float32 {
			var scope nn.Scope
			scope.Causal(end-start, cache)
			g := nn.NewGraph()
			g.DecodeMode = end-start == 1
			var in [3]nn.Value
			for i, m := range all {
				in[i] = g.Input(&engine.Matrix{Rows: end - start, Cols: m.Cols, Data: m.Data[start*m.Cols : end*m.Cols]})
			}
			y, err := nn.Evaluate(b, nn.Attend(nn.Attention{HeadSize: size, Scope: &scope, Layer: 1}, in[0], in[1], in[2]))
			requireNoError(t, err)
			return y.Data
		}
		cache := nn.NewKVCache(b, 2, 2*size)
		got := append(attend(0, 4, cache), attend(4, prompt, cache)...)
		for i := prompt; i < tokenCount; i++ {
			got = append(got, attend(i, i+1, cache)...)
		}
		assertClose(t, "result", got, attend(0, tokenCount, nil), 1e-5)
	})
}

func TestChunkedCrossEntropyMatchesUnchunked(t *testing.T) {
	forEachDevice(t, checkChunkedCrossEntropy)
}

func checkChunkedCrossEntropy(t *testing.T, b engine.Backend) {
	c := opCase{build: func(f *fixture) nn.Value {
		x := f.newValue(7, 5)
		f.labels = &nn.Labels{LossTerm: nn.LossTerm{Weight: 1}, IDs: []int32{0, 1, 2, 3, 4, 5, 19}}
		nn.CrossEntropy(x, f.newParam(20, 5), f.labels)
		return x
	}}
	whole := newHarness(t, b, c)
	nn.SetMaxChunkLogits(t, 50)
	chunked := newHarness(t, b, c)
	expected := whole.runAndRead(t)
	assertAllClose(t, "chunked", chunked.runAndRead(t), expected, 1e-6)

	var sum float64
	head := whole.fixture.readTensor(whole.fixture.params[1].Value)
	for i, label := range whole.fixture.labels.IDs {
		logit := func(id int) float64 { return dotProduct(expected[0][5*i:][:5], head[5*id:]) }
		var total float64
		for id := range 20 {
			total += math.Exp(logit(id))
		}
		sum += math.Log(total) - logit(int(label))
	}
	assertClose(t, "loss", []float32{float32(chunked.fixture.labels.Sum)}, []float32{float32(sum)}, 1e-6)
}

func TestPlanReturnsFirstError(t *testing.T) {
	b := newCPUBackend(t, "portable", 1)
	errPlugin := errors.New("plugin failed")
	for expected, build := range map[string]func(f *fixture){
		"p1 expects 4 input columns, got 3": func(f *fixture) {
			nn.Add(nn.Linear(f.newValue(2, 3), f.newParam(5, 4), nil, absent), f.newValue(2, 6))
		},
		"no loss depends": func(f *fixture) { nn.ExternalLoss(&nn.External{}, f.newInput(2, 2)) },
		errPlugin.Error(): func(f *fixture) {
			nn.ExternalLoss(&nn.External{Compute: func([]engine.Matrix) (float64, []engine.Matrix, error) { return 0, nil, errPlugin }}, f.newValue(2, 2))
		},
	} {
		f := newFixture(b)
		build(f)
		plan, err := f.graph.Differentiate(b)
		if err == nil {
			err = plan.Run()
		}
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected an error with %q", err, expected)
		}
	}
}
