package overlay

import (
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"sketchlab/experiments/config/internal/tree"
)

// An Axis is a swept key and its values.
type Axis struct {
	Origin tree.Origin
	Path   toml.Key
	Values []any
}

// ParseAxes returns the keys of a sweep, which may be nil, sorted. A path may be one
// quoted key, as in "loss.weight", or nested tables.
func ParseAxes(sweep *tree.Node) ([]Axis, error) { return parseNestedAxes(sweep, nil) }

func parseNestedAxes(sweep *tree.Node, prefix toml.Key) ([]Axis, error) {
	if sweep == nil {
		return nil, nil
	}
	if !sweep.IsTable() {
		return nil, sweep.NewTypeError(`a table such as { "loss.weight" = [0.1, 0.5] }`)
	}
	var axes []Axis
	for _, key := range sweep.Keys() {
		n := sweep.Fields[key]
		path, ok := tree.ParseKey(key)
		if !ok {
			path = toml.Key{key}
		}
		path = slices.Concat(prefix, path)
		switch values := n.Elements(); {
		case n.IsTable():
			nested, err := parseNestedAxes(n, path)
			if err != nil {
				return nil, err
			}
			axes = append(axes, nested...)
		case values == nil:
			return nil, n.NewTypeError("a list of values to try")
		case len(values) == 0:
			return nil, n.Errorf("the list of values to try is empty")
		default:
			axes = append(axes, Axis{n.Origin, path, values})
		}
	}
	slices.SortFunc(axes, func(a, b Axis) int { return slices.Compare(a.Path, b.Path) })
	for i := 1; i < len(axes); i++ {
		if slices.Equal(axes[i].Path, axes[i-1].Path) {
			return nil, axes[i].Origin.Errorf("this key is swept twice")
		}
	}
	return axes, nil
}

// A Point is one combination of the values of a sweep's axes.
type Point struct {
	Table  *tree.Node // the values as overrides; nil if there are no axes
	Values []any      // one for each axis
}

// ExpandGrid returns the Cartesian product of some axes of sweep. The last axis varies fastest.
func ExpandGrid(sweep *tree.Node, axes []Axis, maxPoints int) ([]Point, error) {
	if len(axes) == 0 {
		return []Point{{}}, nil
	}
	points := []Point{{Table: tree.NewNode(tree.Table{}, sweep.Origin)}}
	for _, axis := range axes {
		if len(points)*len(axis.Values) > maxPoints {
			return nil, sweep.Errorf("the grid has more than %d points", maxPoints)
		}
		var expanded []Point
		for _, point := range points {
			for _, value := range axis.Values {
				expanded = append(expanded, Point{
					Table:  point.Table.WithPath(axis.Path, tree.NewNode(value, axis.Origin)),
					Values: append(slices.Clone(point.Values), value),
				})
			}
		}
		points = expanded
	}
	return points, nil
}

// FormatName returns variant[key=value,...], or variant if there are no axes.
func (p Point) FormatName(variant string, axes []Axis) string {
	if len(axes) == 0 {
		return variant
	}
	pairs := make([]string, len(axes))
	for i, axis := range axes {
		text, isString := p.Values[i].(string)
		if !isString {
			text = tree.Format(p.Values[i])
		}
		pairs[i] = axis.Path.String() + "=" + text
	}
	return variant + "[" + strings.Join(pairs, ",") + "]"
}
