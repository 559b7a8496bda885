package conformance

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
	"sketchlab/plugins/wire"
)

// A defect is the contract violation of a fakePlugin. One that starts with "head" also gives a
// decoder a head.
type defect string

func newFakePlugin(kind plugins.Kind, f defect) plugins.Plugin {
	info := plugins.Info{Kind: kind, Name: "fake", Version: "1"}
	option := plugins.Option{Name: "mode", Default: "a", Choices: []string{"a", "b"}, Help: "nothing"}
	switch f {
	case "protocol":
		wire.Handshake.ProtocolVersion++
	case "version":
		info.Version = ""
	case "help":
		option.Help = ""
	case "default":
		option.Default = "c"
	case "reserved":
		option.Name = "weight"
	}
	info.Options = []plugins.Option{option}
	return plugins.Plugin{Info: info, New: func(plugins.Options) (any, error) { return &fakePlugin{defect: f}, nil }}
}

// A fakePlugin implements every plugin kind, plugins.Head and plugins.Weights.
type fakePlugin struct {
	defect          defect
	steps           int
	scale, gradient float32
	batch           plugins.HeadBatch
}

func (f *fakePlugin) Fingerprint() (string, error) {
	if f.defect == "fingerprint" {
		return fmt.Sprint(os.Getpid()), nil
	}
	return "", nil
}

func (f *fakePlugin) Encode(images []*picture.RGB) (results []plugins.Features, _ error) {
	for _, p := range images {
		features := plugins.Features{Tokens: engine.NewMatrix(2, 3), Grid: plugins.Grid{Rows: 1, Cols: 2}}
		x := float32(slices.Max(p.Pix))
		switch f.defect {
		case "shape":
			features.Grid.Rows = 2
		case "nan":
			x = 1 / x
		case "random":
			x = rand.Float32()
		case "unseeded":
			x = float32(os.Getpid())
		case "batch":
			x /= float32(len(images))
		}
		features.Tokens.Data[0] = x
		results = append(results, features)
	}
	return results, nil
}

func (f *fakePlugin) Compare(predictions, targets engine.Matrix) (plugins.Comparison, error) {
	c := plugins.NewComparison(predictions.Rows, predictions.Cols)
	for i, p := range predictions.Data {
		d := p - targets.Data[i]
		c.Sum += float64(d * d)
		c.Predictions.Data[i], c.Targets.Data[i] = 2*d, -2*d
		switch f.defect {
		case "nan":
			c.Predictions.Data[i] /= d
		case "batch":
			c.Predictions.Data[i] /= float32(predictions.Rows)
		case "scale":
			c.Predictions.Data[i] *= 1.05
		case "no target gradient":
			c.Targets.Data[i] = 0
		}
	}
	if f.defect == "shape" {
		c.Targets = engine.Matrix{}
	}
	return c, nil
}

func (f *fakePlugin) Method() plugins.Method {
	m := plugins.Method{Markers: []string{"<a>"}, Triggers: []string{"<a>"}}
	if strings.HasPrefix(string(f.defect), "head") {
		m.Parts, m.Targets = []string{"head"}, plugins.Targets{Origin: plugins.InConnector, Tokens: 4, Grid: plugins.Grid{Rows: 2, Cols: 2}}
	}
	return m
}

func (f *fakePlugin) Layout(_ []int32, samples []plugins.Sample) (results []plugins.Sequence, _ error) {
	for _, s := range samples {
		if f.defect == "random" {
			s.Answer += fmt.Sprint(rand.Int())
		}
		results = append(results, plugins.Sequence{&plugins.Text{Plain: s.Answer, Supervised: true}})
	}
	return results, nil
}

func (f *fakePlugin) Step(_ []int32, states []plugins.State) (results []plugins.Action, _ error) {
	for _, s := range states {
		a := plugins.Action{End: s.Close || s.Latents == 4}
		f.steps++
		if s.Latents == 0 {
			f.steps = 0
		}
		switch f.defect {
		case "shape":
			a.Input = s.Hidden[1:]
		case "batch":
			a.Token = int32(len(states))
		case "stateful":
			a.MayEnd = f.steps > 0 && s.Latents > 0 && f.steps%s.Latents != 0 && len(states) == 1
		case "wrong repeat":
			if s.Latents == 0 && !a.End {
				a.Repeat = 4
			}
		case "never ends":
			a.End = s.Close
		case "ignores close":
			a.End = s.Latents == 4
		}
		results = append(results, a)
	}
	return results, nil
}

func (f *fakePlugin) Parts(plugins.Setup) ([]plugins.Part, error) {
	f.scale = 1
	return []plugins.Part{{Name: "head", Weights: f, Head: f}}, nil
}

// Forward gives each hidden value twice, scaled.
func (f *fakePlugin) Forward(b plugins.HeadBatch) (engine.Matrix, error) {
	f.batch = b
	if f.defect == "head shape" {
		return b.Hidden, nil
	}
	y := engine.NewMatrix(b.Hidden.Rows, 2*b.Hidden.Cols)
	for i := range y.Data {
		y.Data[i] = f.scale * b.Hidden.Data[i/2]
	}
	return y, nil
}

func (f *fakePlugin) Backward(grad engine.Matrix) (hidden, context engine.Matrix, _ error) {
	hidden = engine.NewMatrix(grad.Rows, grad.Cols/2)
	for i, g := range grad.Data {
		if f.defect != "head no gradient" {
			f.gradient += g * f.batch.Hidden.Data[i/2]
		}
		if f.defect == "head scale" {
			g /= 2
		}
		hidden.Data[i/2] += g * f.scale
	}
	return hidden, engine.NewMatrix(f.batch.Context.Rows, f.batch.Context.Cols), nil
}

func (f *fakePlugin) Tensors() []engine.Named {
	return []engine.Named{{Name: "scale", Shape: []int{1}}}
}

func (f *fakePlugin) Export(dst []float32) error {
	dst[0] = f.scale
	return nil
}

func (f *fakePlugin) Import(src []float32) error {
	f.scale = src[0]
	return nil
}

func (f *fakePlugin) TakeGradients(dst []float32) error {
	dst[0] = f.gradient
	if f.defect != "head uncleared" {
		f.gradient = 0
	}
	return nil
}
