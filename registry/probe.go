package registry

import (
	"math"
	"math/rand/v2"
	"slices"

	"sketchlab/engine/picture"
	"sketchlab/plugins"
	"sketchlab/plugins/wire"
	"sketchlab/registry/internal/process"
)

// A Probe is a digest of an encoder's or a loss's results for one fixed input. It detects
// changes that the fingerprint misses, such as a library upgrade. Rounding differs between
// machines, so a probe is stored and compared, never hashed.
type Probe struct {
	// Shape is the grid's rows and columns, the feature size, and the summary's length.
	Shape [4]int `json:"shape"`
	// Sums is a sparse random projection of the values, which approximately preserves the
	// distance between two results.
	Sums [32]float64 `json:"sums"`
}

// Matches reports whether p and other differ by no more than rounding.
func (p Probe) Matches(other Probe) bool {
	const tolerance = 1e-3
	var distance, norm float64
	for i, sum := range p.Sums {
		distance = math.Hypot(distance, sum-other.Sums[i])
		norm = math.Hypot(norm, sum)
	}
	return p.Shape == other.Shape && distance <= tolerance*norm
}

// Probe returns the encoder's probe. After the first call, a restarted process must match it.
func (e *Encoder) Probe() (Probe, error) {
	e.instance.mu.Lock()
	defer e.instance.mu.Unlock()
	if e.instance.restoreState != nil {
		return e.probe, nil
	}
	err := e.instance.callLocked(newProbeRequest(), func(response *wire.Reply) (err error) {
		if e.probe, err = e.parseProbe(response); err != nil {
			return err
		}
		e.instance.restoreState = e.verifyProbe
		return e.instance.applyProbe(e.probe)
	})
	return e.probe, err
}

func (e *Encoder) verifyProbe(s *process.Session) error {
	response, err := s.Call(newProbeRequest())
	if err != nil {
		return err
	}
	probe, err := e.parseProbe(response)
	if err == nil && !e.probe.Matches(probe) {
		return errProbeChanged
	}
	return err
}

// newProbeRequest encodes an image with gradients, edges and fine detail. It is not square, so
// that a change in resizing or cropping is detected.
func newProbeRequest() *wire.Request {
	p := picture.New(168, 112)
	for i := range p.Width * p.Height {
		x, y := i%p.Width, i/p.Width
		p.Pix[3*i], p.Pix[3*i+1], p.Pix[3*i+2] = uint8(x+y/2), uint8(255*((x/24+y/16)%2)), uint8(x*y)
	}
	return newEncodeRequest([]*picture.RGB{p})
}

func (e *Encoder) parseProbe(response *wire.Reply) (Probe, error) {
	features, err := e.appendFeatures(nil, response, 1)
	if err != nil {
		return Probe{}, err
	}
	return newProbe(features[0]), nil
}

func newProbe(f plugins.Features) Probe {
	p := Probe{Shape: [4]int{f.Grid.Rows, f.Grid.Cols, f.Tokens.Cols, len(f.Summary)}}
	p.addValues(slices.Concat(f.Tokens.Data, f.Summary))
	return p
}

func (p *Probe) addValues(values []float32) {
	random := rand.NewPCG(1, 1)
	for _, x := range values {
		bits := random.Uint64()
		if bits>>63 == 1 {
			x = -x
		}
		p.Sums[bits%uint64(len(p.Sums))] += float64(x)
	}
}
