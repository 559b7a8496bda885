package config

import (
	"slices"

	"sketchlab/experiments/config/internal/overlay"
	"sketchlab/experiments/config/internal/tree"
)

// maxRows bounds the rows of an experiment. A larger grid is almost certainly a mistake.
const maxRows = 1000

// variantLabel has the keys of a [[variant]] that are not overrides.
type variantLabel struct {
	Name  string `toml:"name"`
	Group string `toml:"group"`
}

func getVariantLayer(variant *tree.Node) overlay.Layer {
	return overlay.Layer{Table: variant.WithoutKeys("name", "group", "sweep")}
}

// resolveVariants returns a row for every point of every variant. A file without
// variants has one, named after the experiment.
func (l *loader) resolveVariants(experimentName string, array, commonSweep *tree.Node) ([]Row, error) {
	variants, err := array.GetTables()
	if err != nil {
		return nil, err
	}
	if len(variants) == 0 {
		variants = []*tree.Node{tree.NewNode(tree.Table{"name": experimentName}, tree.Origin{Source: l.path, Key: "variant"})}
	}
	if _, err := tree.ListNames(variants); err != nil {
		return nil, err
	}
	if _, err := overlay.ParseAxes(commonSweep); err != nil {
		return nil, err
	}
	baselineKinds, err := l.classifyBaselines(variants)
	if err != nil {
		return nil, err
	}
	var rows []Row
	for i, variant := range variants {
		if rows, err = l.appendVariantRows(rows, variant, commonSweep, baselineKinds[i]); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (l *loader) appendVariantRows(rows []Row, variant, commonSweep *tree.Node, kind baselineKind) ([]Row, error) {
	overrideKeys := slices.Concat(settingsKeys, []string{"stage", "sweep"})
	if err := variant.ValidateKeys(slices.Concat(tree.ListKeys[variantLabel](), overrideKeys)); err != nil {
		return nil, err
	}
	var label variantLabel
	if err := tree.Decode(variant.WithoutKeys(overrideKeys...), &label); err != nil {
		return nil, err
	}
	sweep := variant.Get("sweep")
	if sweep == nil {
		sweep = commonSweep
	}
	axes, err := overlay.ParseAxes(sweep)
	if err != nil {
		return nil, err
	}
	// A key that --set overrides is not swept, since its rows would be misnamed.
	// Neither is the duration of training of an untrained variant.
	axes = slices.DeleteFunc(axes, func(axis overlay.Axis) bool {
		return merger.OverridesPath(l.overrides, axis.Path) || kind == explicitBaseline && isDurationAxis(axis)
	})
	points, err := overlay.ExpandGrid(sweep, axes, maxRows)
	if err != nil {
		return nil, err
	}
	if len(rows)+len(points) > maxRows {
		return nil, variant.Errorf("the experiment has more than %d rows", maxRows)
	}
	mayBeUnused := hasZeroSteps(l.overrides) || overlay.ReplacesPlugin(l.overrides)
	for _, point := range points {
		row := Row{Name: point.FormatName(label.Name, axes), Variant: label.Name, Group: label.Group}
		for i, axis := range axes {
			row.Point = append(row.Point, Assignment{axis.Path.String(), point.Values[i], axis.Origin.Source + ": " + axis.Origin.Key, mayBeUnused})
		}
		if slices.ContainsFunc(rows, func(other Row) bool { return other.Name == row.Name }) {
			return nil, variant.Errorf("two rows are called %q", row.Name)
		}
		pointLayer := overlay.Layer{Table: point.Table, IsShared: sweep == commonSweep}
		if err := l.resolveRow(&row, kind, getVariantLayer(variant), pointLayer); err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}
