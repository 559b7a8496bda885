package registry

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

var trainablePlugin = plugins.Plugin{
	Info: plugins.Info{Kind: plugins.KindDecoder, Name: "trainable", Version: "1", Options: []plugins.Option{{Name: "defect", Default: ""}}},
	New: func(o plugins.Options) (any, error) {
		return &trainableDecoder{defect: o.String("defect"), sums: map[int]float32{}}, nil
	},
}

// A trainableDecoder's responses depend on every kind of state that a restart must restore.
type trainableDecoder struct {
	defect     string
	head, task vectorWeights
	sums       map[int]float32 // of each open span's states
	batch      plugins.HeadBatch
}

type vectorWeights struct{ values, gradients []float32 }

func (v vectorWeights) Tensors() []engine.Named {
	return []engine.Named{{Name: "a", Shape: []int{1, 1}}, {Name: "b", Shape: []int{len(v.values) - 1}}}
}

func (v vectorWeights) Export(dst []float32) error {
	copy(dst, v.values)
	return nil
}

func (v vectorWeights) Import(src []float32) error {
	copy(v.values, src)
	return nil
}

func (v vectorWeights) TakeGradients(dst []float32) error {
	copy(dst, v.gradients)
	clear(v.gradients)
	return nil
}

func (d *trainableDecoder) Method() plugins.Method {
	return plugins.Method{
		Markers: []string{plugins.PictureStart}, Triggers: []string{plugins.PictureStart}, Cues: []string{"draw"},
		Parts: []string{"head", "task"}, Tasks: []string{"task"}, Loss: "l1", LossWeight: 2,
		Targets: plugins.Targets{Origin: plugins.InConnector, Tokens: 2, Grid: plugins.Grid{Rows: 1, Cols: 2}, Projected: true},
	}
}

func (d *trainableDecoder) Parts(s plugins.Setup) ([]plugins.Part, error) {
	d.head = vectorWeights{[]float32{float32(s.Seed), float32(s.Width), float32(s.LatentWidth)}, make([]float32, 3)}
	d.task = vectorWeights{[]float32{float32(len(s.Training)), 1}, make([]float32, 2)}
	parts := []plugins.Part{{Name: "head", Weights: d.head, Head: d}, {Name: "task", Weights: d.task, Task: d, NeedsLatents: true}}
	switch d.defect {
	case "names":
		slices.Reverse(parts)
	case "no head":
		parts[0].Head = nil
	case "no task":
		parts[1].Task = nil
	case "no weights":
		parts[1].Weights = nil
	case "initial":
		d.task.values[1] = nan
	}
	return parts, nil
}

func (d *trainableDecoder) Layout(_ []int32, samples []plugins.Sample) ([]plugins.Sequence, error) {
	return []plugins.Sequence{{
		&plugins.Picture{Sketch: 1, Redraws: 2, Placeholder: 3},
		&plugins.Span{Steps: 2, Feed: plugins.FeedThrough, Seed: samples[0].Seed},
	}}, nil
}

func (d *trainableDecoder) Step(_ []int32, states []plugins.State) (actions []plugins.Action, _ error) {
	open := map[int]float32{}
	for _, s := range states {
		if s.Latents > 0 {
			open[s.Stream] = d.sums[s.Stream]
		}
		open[s.Stream] += d.head.values[0]*s.Hidden[0] + float32(len(s.Context.Data))
		actions = append(actions, plugins.Action{End: s.Latents == 2, Input: []float32{open[s.Stream], 0}})
	}
	d.sums = open
	return actions, nil
}

func (d *trainableDecoder) Forward(b plugins.HeadBatch) (engine.Matrix, error) {
	y := engine.NewMatrix(b.Hidden.Rows, 2)
	d.batch = b
	y.Data[0] = d.head.values[0] * b.Hidden.Data[1]
	y.Data[1] = float32(b.Spans[0].Context.End + int(b.Spans[0].Seed))
	switch d.defect {
	case "result shape":
		y.Rows++
	case "result":
		y.Data[0] = nan
	}
	return y, nil
}

func (d *trainableDecoder) Backward(grad engine.Matrix) (hidden, context engine.Matrix, _ error) {
	d.head.gradients[2] += grad.Data[1] * d.batch.Hidden.Data[1]
	switch d.defect {
	case "context shape":
		return d.batch.Hidden, engine.Matrix{}, nil
	case "gradient":
		d.head.gradients[0] = nan
	}
	return d.batch.Hidden, d.batch.Context, nil
}

func (d *trainableDecoder) Examples(seed uint64, offered []*picture.RGB) ([]*picture.RGB, error) {
	if d.defect == "examples" {
		return nil, nil
	}
	return []*picture.RGB{picture.New(int(seed), offered[0].Height)}, nil
}

func (d *trainableDecoder) Learn(e plugins.Examples) (map[string]float64, error) {
	d.task.gradients[1] += e.Latents[0].Data[1] * d.task.values[0]
	if d.defect == "term" {
		return map[string]float64{"a": float64(nan)}, nil
	}
	return map[string]float64{"a": float64(e.Seed), "b": float64(len(e.Pictures))}, nil
}

func (d *trainableDecoder) Render(latents []engine.Matrix) ([]*picture.RGB, error) {
	p := picture.New(latents[0].Rows, int(d.task.values[0]))
	if d.defect == "pixels" {
		p.Pix = p.Pix[1:]
	}
	return []*picture.RGB{p}, nil
}

type fullDecoder interface {
	plugins.Decoder
	plugins.Learner
	plugins.Renderer
}

var setup = plugins.Setup{Width: 3, FeatureWidth: 2, LatentWidth: 1, Seed: 4, Training: []string{"head"}}

// callAllMethods calls every method with a context of contextRows rows, and runs afterCall
// after each. It returns all results and the first error.
func callAllMethods(d fullDecoder, contextRows int, afterCall func()) (results []any, firstErr error) {
	record := func(result any, err error) {
		if firstErr == nil {
			results = append(results, result)
			firstErr = err
		}
		afterCall()
	}
	parts, err := d.Parts(setup)
	record(d.Method(), err)
	if err != nil {
		return nil, err
	}
	for _, p := range parts {
		values := make([]float32, 1+p.Weights.Tensors()[1].Len())
		record(p.Weights.Tensors(), p.Weights.Export(values))
		values[0] += 3
		record(values, p.Weights.Import(values))
	}
	record(d.Layout(specialIDs, []plugins.Sample{{Steps: []plugins.Step{{Sketch: true}, {Sketch: true}}, Seed: 1 << 63}}))

	context := newRampMatrix(contextRows, 3, 5)
	hidden := make([]float32, 3) // reused, as a generator does
	for i, latents := range []map[int]int{{7: 0}, {7: 1, 8: 0}, {7: 2, 8: 1, 9: 0}, {7: 0, 9: 1}, {7: 1, 9: 2}} {
		var states []plugins.State
		hidden[0] = float32(i + 1)
		for stream := 7; stream <= 9; stream++ {
			if n, open := latents[stream]; open {
				states = append(states, plugins.State{Stream: stream, Latents: n, Hidden: hidden})
			}
		}
		if i == 0 {
			states[0].Context = context
		}
		record(d.Step(specialIDs, states))
	}

	for range 2 { // gradients add up until they are taken
		spans := []plugins.HeadSpan{{Steps: 2, Context: engine.Range{End: contextRows}, Seed: 6}}
		record(parts[0].Head.Forward(plugins.HeadBatch{Spans: spans, Hidden: newRampMatrix(2, 3, 4), Context: context}))
		dHidden, dContext, err := parts[0].Head.Backward(newRampMatrix(2, 2, 3))
		record([]engine.Matrix{dHidden, dContext}, err)
		record(parts[1].Task.Learn(plugins.Examples{Pictures: newImages(1), Latents: []engine.Matrix{newRampMatrix(2, 2, 3)}, Seed: 5}))
	}
	for _, p := range slices.Concat(parts, parts) {
		gradients := make([]float32, 1+p.Weights.Tensors()[1].Len())
		record(gradients, p.Weights.TakeGradients(gradients))
	}
	record(parts[1].Task.Examples(2, newImages(1)))
	record(d.Render([]engine.Matrix{newRampMatrix(2, 2, 3)}))
	return results, firstErr
}

func TestPartsMatchTheirImplementation(t *testing.T) {
	for name, test := range map[string]struct {
		contextRows int
		killed      bool
	}{
		"small":                   {2, false},
		"larger than a message":   {3 << 19, false},
		"killed after every call": {2, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, _ := newRegistry(t)
			remote := must(r.StartDecoder(t.Context(), Spec{Name: "trainable"}))
			got := must(callAllMethods(remote, test.contextRows, func() {
				if files := must(os.ReadDir(remote.session.Dir())); len(files) != 1 {
					t.Errorf("expected only the socket in the directory, got %v", files)
				}
				if test.killed {
					_ = remote.session.Process().Signal(syscall.SIGKILL) // it may have exited already
				}
			}))
			expected := must(callAllMethods(&trainableDecoder{}, test.contextRows, func() {}))
			if diff := cmp.Diff(expected, got, cmp.Comparer(slices.Equal[[]float32])); diff != "" {
				t.Errorf("(-local +remote):\n%.3000s", diff)
			}
		})
	}
}

func TestPartsReinitializesWeights(t *testing.T) {
	r, _ := newRegistry(t)
	d := must(r.StartDecoder(t.Context(), Spec{Name: "trainable"}))
	_, err := d.Step(specialIDs, nil)
	expectError(t, err, "before its parts are set up")

	old := must(d.Parts(setup))[0]
	values := make([]float32, 3)
	if err := old.Weights.Import(values); err != nil {
		t.Fatal(err)
	}
	reinitialized := must(d.Parts(setup))[0]
	if err := reinitialized.Weights.Export(values); err != nil || !slices.Equal(values, []float32{4, 3, 1}) {
		t.Errorf("the weights are %v, %v; expected the initial ones", values, err)
	}
	expectError(t, old.Weights.Export(values), "part head is closed")
	d.Close()
	expectError(t, reinitialized.Weights.TakeGradients(values), "part head is closed")

	if parts, err := must(r.StartDecoder(t.Context(), Spec{Name: "skila"})).Parts(setup); parts != nil || err != nil {
		t.Errorf("got %v, %v; expected no parts for skila", parts, err)
	}
}

func TestInvalidPartsAreRejected(t *testing.T) {
	for defect, expected := range map[string]string{
		"names":         `returned parts ["task" "head"], but the method declares ["head" "task"]`,
		"no head":       "has 0 heads",
		"no task":       "part task: task=false is inconsistent with the method's tasks",
		"no weights":    "part task: no weights declared",
		"initial":       "part task: an initial weight is NaN",
		"result shape":  "part head: head output: shape is [3, 2], expected [2, 2]",
		"result":        "part head: head output is NaN",
		"context shape": "gradient of the context: shape is [0, 0], expected [2, 3]",
		"gradient":      "part head: a gradient is NaN",
		"examples":      "part task: returned 0 images, expected 1",
		"term":          "part task: the loss or a gradient is NaN",
		"pixels":        "rendering: image 0 is 2×4 and has 23 bytes",
	} {
		t.Run(defect, func(t *testing.T) {
			t.Parallel()
			r, _ := newRegistry(t)
			_, err := callAllMethods(must(r.StartDecoder(t.Context(), Spec{Name: "trainable", Options: map[string]any{"defect": defect}})), 2, func() {})
			expectError(t, err, "decoder trainable: ", expected)
		})
	}
}

func TestNaNWeightsAreNotPluginError(t *testing.T) {
	r, _ := newRegistry(t)
	p := must(must(r.StartDecoder(t.Context(), Spec{Name: "trainable"})).Parts(setup))[0]
	imported := p.Weights.Import([]float32{nan, 0, 0})
	y, err := p.Head.Forward(plugins.HeadBatch{Spans: []plugins.HeadSpan{{Steps: 2}}, Hidden: newRampMatrix(2, 3, 4)})
	if err := errors.Join(imported, err); err != nil || areFinite(y.Data) {
		t.Errorf("got %v, %v; expected NaN and no error", y, err)
	}
}

func TestInvalidMethodsAreRejected(t *testing.T) {
	for expected, m := range map[string]plugins.Method{
		"empty":                   {Cues: []string{""}},
		"require a trigger":       {Cues: []string{"a"}},
		"duplicate":               {Parts: []string{"a", "b", "a"}},
		"must be a subset":        {Tasks: []string{"a"}},
		"loss weight=-1":          {LossWeight: -1},
		"target tokens=-1":        {Targets: plugins.Targets{Tokens: -1}},
		"unknown target origin 3": {Targets: plugins.Targets{Origin: 3}},
		"nonempty grid, got 0×0":  {Targets: plugins.Targets{Origin: plugins.InConnector, Tokens: 4}},
		"part with a head":        {Targets: (&trainableDecoder{}).Method().Targets},
	} {
		expectError(t, checkMethod(m), expected)
	}
}
