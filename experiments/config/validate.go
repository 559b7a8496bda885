package config

import (
	"cmp"
	"slices"
	"strings"

	"sketchlab/experiments/config/internal/tree"
	"sketchlab/internal/score"
	"sketchlab/plugins"
)

// validateSettings applies the rules that no single key's tags can express.
func validateSettings(s Settings, row *tree.Node) error {
	switch {
	case len(s.Seeds) == 0:
		return row.Get("seeds").Errorf("needs at least one seed")
	case len(s.Train.Trains) == 0:
		return row.Get("train", "trains").Errorf("needs something to train; train.steps = 0 turns training off")
	case row.Get("train", "lora") != nil && row.Get("train", "lora", "rank") == nil:
		return row.Get("train", "lora").Errorf("needs a rank, such as 16")
	case s.Validation.Fraction > 0 && s.Validation.Source != "":
		return row.Get("validation", "source").Errorf("validation takes a source or a fraction, not both")
	case s.Validation.Keep == "best" && !s.Validation.Enabled():
		return row.Get("validation", "keep").Errorf("choosing the best checkpoint needs validation.fraction or validation.source")
	case slices.Contains(s.Data.Exclude, ""):
		return row.Get("data", "exclude").Errorf("an empty string would exclude every subset")
	}
	return nil
}

// validateTrains rejects a name that is neither a parameter group nor a part of the decoder.
func validateTrains(trains []string, key *tree.Node, method plugins.Method) error {
	valid := append([]string{LLM, Connector, Projection, Projector}, method.Parts...)
	for _, name := range trains {
		if err := tree.NewNode(name, key.Origin).ValidateChoice(valid); err != nil {
			return err
		}
		if slices.Contains(method.Tasks, name) && len(trains) > 1 {
			return key.Errorf("%q trains on images alone, so it needs a [[stage]] that trains nothing else", name)
		}
	}
	return nil
}

func (l *loader) validateEvals(evals []Eval, row *tree.Node) error {
	tables, _ := row.Get("eval").GetTables() // they have been decoded
	if _, err := tree.ListNames(tables); err != nil {
		return err
	}
	interventions := l.catalog.Interventions()
	for i, table := range tables {
		for _, name := range evals[i].Interventions {
			if err := tree.NewNode(name, table.Get("interventions").Origin).ValidateChoice(interventions); err != nil {
				return err
			}
		}
		if err := cmp.Or(table.Get("rule").ValidateChoice(score.ListRules()), table.Get("extractor").ValidateChoice(score.ListExtractors())); err != nil {
			return err
		}
	}
	return nil
}

// validateSources validates the sources of a row's data, evals and model.
func validateSources(row *tree.Node) error {
	data := row.Get("data")
	mix, _ := data.Get("mix").GetTables() // it has been decoded, as have the evals
	evals, _ := row.Get("eval").GetTables()
	if len(mix) > 0 && data.GetString("source") != "" {
		return data.Get("mix").Errorf(`data takes a source or a mix, not both; source = "" or mix = [] removes one`)
	}
	for _, table := range slices.Concat(mix, evals) {
		if table.GetString("source") == "" {
			return table.Errorf("needs a source: a file%s", formatTaskSources())
		}
	}
	for _, table := range slices.Concat([]*tree.Node{data, row.Get("validation")}, mix, evals) {
		if err := cmp.Or(validateBuiltin(table.Get("source"), listTaskSources()), validateTaskOptions(table, data)); err != nil {
			return err
		}
	}
	return validateBuiltin(row.Get("model", "source"), []string{TinyModel})
}

func validateBuiltin(source *tree.Node, builtins []string) error {
	if !strings.HasPrefix(source.GetString(), "builtin:") {
		return nil
	}
	return source.ValidateChoice(builtins)
}
