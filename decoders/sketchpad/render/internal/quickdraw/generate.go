package quickdraw

import (
	"math"
	"math/rand/v2"
)

// Generate is a [Source] that needs no files. Its strokes are arcs, random walks
// and right-angled polylines, about as large as simplified drawings.
func Generate(r *rand.Rand) (Drawing, error) {
	const side = 255
	drawing := make(Drawing, 2+r.IntN(5))
	for i := range drawing {
		point, heading := Point{side * r.Float64(), side * r.Float64()}, 2*math.Pi*r.Float64()
		steps, length, curvature := 4+r.IntN(16), sampleUniform(r, 10, 25), sampleUniform(r, -0.6, 0.6)
		sampleTurnAngle := func() float64 { return curvature }
		switch r.IntN(3) {
		case 0:
			sampleTurnAngle = func() float64 { return 0.7 * r.NormFloat64() }
		case 1:
			heading, steps, length = 0, 1+steps/4, 4*length
			sampleTurnAngle = func() float64 { return math.Pi / 2 * float64(r.IntN(4)) }
		}
		drawing[i] = []Point{point}
		for range steps {
			heading += sampleTurnAngle()
			sin, cos := math.Sincos(heading)
			point = Point{min(max(point.X+length*cos, 0), side), min(max(point.Y+length*sin, 0), side)}
			drawing[i] = append(drawing[i], point)
		}
	}
	return drawing, nil
}

func sampleUniform(r *rand.Rand, low, high float64) float64 { return low + (high-low)*r.Float64() }
