package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The plotting area within the view box of 480 × 280 in report.html.
const (
	left, right = 48.0, 466.0
	top, bottom = 10.0, 236.0
	colorCount  = 10 // classes c0 to c9 in report.css
)

// A plot is a chart in the coordinates of its SVG.
type plot struct {
	Title, XLabel  string
	XTicks, YTicks []tick
	Lines          []plotLine
	Legend         []plotLine
	Baseline       *marker
}

type tick struct {
	Position float64
	Label    string
}

type plotLine struct {
	Name, Class, Path string
	Markers           []marker
}

type marker struct {
	X, Y, Low, High float64
	Label           string
	Chosen          bool
}

func buildPlots(charts chartSet) []plot {
	plots := make([]plot, len(charts))
	for i, c := range charts {
		plots[i] = c.toPlot()
	}
	return plots
}

func (c *chart) toPlot() plot {
	x, y := c.computeAxes()
	result := plot{Title: c.title, XLabel: c.xLabel, XTicks: x.projectTicks(), YTicks: y.projectTicks()}
	newMarker := func(name string, p point) marker {
		label := fmt.Sprintf("%s: %.1f [%.1f, %.1f]", name, p.Value, p.Low, p.High)
		return marker{x.toCoordinate(p.x), y.toCoordinate(p.Value), y.toCoordinate(p.Low), y.toCoordinate(p.High), label, p.chosen}
	}
	if c.baseline != nil {
		result.Baseline = new(newMarker(c.baseline.Variant, point{Estimate: c.baseline.Estimate}))
	}
	for i, s := range c.series {
		line := plotLine{Name: s.name, Class: "c" + strconv.Itoa(s.color%colorCount)}
		if s.color/colorCount%2 == 1 {
			line.Class += " dashed"
		}
		var path []string
		for _, p := range slices.SortedFunc(slices.Values(s.points), func(a, b point) int { return cmp.Compare(a.x, b.x) }) {
			if c.categories != nil {
				// Offset each series along x, so that the intervals do not overlap.
				p.x += (float64(i) - float64(len(c.series)-1)/2) * min(0.12, 0.6/float64(len(c.series)))
				line.Markers = append(line.Markers, newMarker(s.name, p))
			}
			path = append(path, fmt.Sprint(x.toCoordinate(p.x), y.toCoordinate(p.Value)))
		}
		if s.connected {
			line.Path = "M" + strings.Join(path, "L") + "h0" // h0 gives a single point a round cap
		}
		result.Lines = append(result.Lines, line)
		if !slices.ContainsFunc(result.Legend, func(other plotLine) bool { return other.Name == line.Name }) {
			result.Legend = append(result.Legend, line)
		}
	}
	return result
}

func (c *chart) computeAxes() (x, y axis) {
	var xs, ys []float64
	for _, s := range c.series {
		for _, p := range s.points {
			xs = append(xs, p.x)
			ys = append(ys, p.Low, p.High)
		}
	}
	if c.baseline != nil {
		ys = append(ys, c.baseline.Low, c.baseline.High)
	}
	low, high := slices.Min(ys), slices.Max(ys)
	x, y = newLinearAxis(0, slices.Max(xs)), newLinearAxis(low, high)
	if c.categories != nil {
		x = newCategoryAxis(c.categories)
	} else if low > 0 && high > 20*low {
		y = newLogAxis(low, high)
	}
	x.from, x.to = left, right
	y.from, y.to = bottom, top
	return x, y
}

// An axis maps the values from low to high to the coordinates from and to.
type axis struct {
	low, high, from, to float64
	log                 bool   // low and high are base-10 exponents
	ticks               []tick // with positions in the data's units
}

func (a axis) toCoordinate(value float64) float64 {
	if a.log {
		value = math.Log10(value)
	}
	return math.Round(10*(a.from+(a.to-a.from)*(value-a.low)/(a.high-a.low))) / 10
}

func (a axis) projectTicks() []tick {
	ticks := make([]tick, len(a.ticks))
	for i, t := range a.ticks {
		ticks[i] = tick{a.toCoordinate(t.Position), t.Label}
	}
	return ticks
}

func newNumberTick(value float64) tick { return tick{value, strconv.FormatFloat(value, 'g', 6, 64)} }

// newLinearAxis widens a range to multiples of a step of 1, 2 or 5 times a power of ten.
func newLinearAxis(low, high float64) axis {
	if high-low <= 1e-4*math.Abs(high) {
		pad := cmp.Or(math.Abs(high)/10, 1)
		low, high = low-pad, high+pad
	}
	unit := math.Pow(10, math.Floor(math.Log10((high-low)/6)))
	factors := []float64{1, 2, 5, 10}
	step := unit * factors[max(0, slices.IndexFunc(factors, func(f float64) bool { return 6.001*f*unit >= high-low }))]
	first, last := math.Floor(low/step+1e-9), math.Ceil(high/step-1e-9)
	a := axis{low: first * step, high: last * step}
	for i := first; i <= last; i++ {
		a.ticks = append(a.ticks, newNumberTick(i*step))
	}
	return a
}

func newLogAxis(low, high float64) axis {
	a := axis{low: math.Floor(math.Log10(low)), high: math.Ceil(math.Log10(high)), log: true}
	for power := a.high; power >= a.low; power -= math.Ceil((a.high - a.low) / 8) {
		a.ticks = append(a.ticks, newNumberTick(math.Pow(10, power)))
	}
	return a
}

func newCategoryAxis(names []string) axis {
	a := axis{low: -0.5, high: float64(len(names)) - 0.5}
	for i, name := range names {
		a.ticks = append(a.ticks, tick{float64(i), name})
	}
	return a
}
