package config

import (
	"strings"
	"testing"

	"sketchlab/internal/mutate"
)

// FuzzLoad checks that a file and a --set give an error, or an experiment whose
// resolved form loads reloaded with the same rows.
func FuzzLoad(f *testing.F) {
	for _, seed := range [][2]string{
		{trainedFile + oneEval, "train.steps=3"},
		{pretrainedFile + twoStages, "stage.a.train.lora={rank=4, targets=['q_proj']}"},
		{tinyFile + "train = {keep = 'all', recompute = true}", "model.picture_tokens=[1, 4]"},
		{trainedFile + "sweep = {'loss.weight' = [1, 2]}\nvariant = [{name = 'a'}, {name = 'b', sweep = {}}]", `"a.b".c=`},
		{"\ufeff" + strings.ReplaceAll(trainedFile, "\n", "\r\n"), "data.system=a=b"},
		{"extends = 'x.toml'", "="},
		{trainedFile + "eval = [[]]\nstage = 3", "eval.e.limit=9223372036854775807"},
	} {
		for _, mutated := range mutate.Generate(seed[0], 40) {
			f.Add(mutated, seed[1])
		}
		for _, mutated := range mutate.Generate(seed[1], 40) {
			f.Add(seed[0], mutated)
		}
	}
	f.Fuzz(func(t *testing.T, file, set string) {
		writeFiles(t, file, "")
		e, err := Load("x.toml", []string{set}, &fakeCatalog{})
		if err != nil {
			return
		}
		writeFiles(t, string(e.FormatResolvedFile()), "")
		reloaded, err := Load("x.toml", nil, &fakeCatalog{})
		if err != nil || len(reloaded.Rows) != len(e.Rows) {
			t.Errorf("the resolved file does not load the same: %v\n%s", err, e.FormatResolvedFile())
		}
	})
}
