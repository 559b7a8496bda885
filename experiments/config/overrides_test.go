package config

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestOverridesTakeEffect(t *testing.T) {
	type expected = map[string]string // "" for a key that must be absent
	const extends = "extends = 'sub/base.toml'\n"
	const baseAndTuned = "variant = [{name = 'base', train.steps = 0}, {name = 'tuned'}]\n"
	for name, test := range map[string]struct {
		file, base, sets string
		expected         expected
	}{
		"epochs replace the steps of an extended file": {
			base: pretrainedFile + "train.steps = 9", file: extends + "train.epochs = 3", expected: expected{"x train.steps": "", "x train.epochs": "3"},
		},
		"epochs replace steps in a variant and in a sweep": {
			file:     pretrainedFile + "train.steps = 9\nvariant = [{name = 'a', train.epochs = 2}, {name = 'b', sweep.train.epochs = [4]}]",
			expected: expected{"a train.steps": "", "a train.epochs": "2", "b[train.epochs=4] train.steps": "", "b[train.epochs=4] train.epochs": "4"},
		},
		"a stage has its own unit of duration": {
			file:     pretrainedFile + "train.steps = 9\nstage = [{name = 'a', train.epochs = 2}, {name = 'b'}]",
			expected: expected{"x/a train.steps": "", "x/a train.epochs": "2", "x/b train.steps": "9"},
		},
		"--set epochs replaces steps, also swept ones": {
			file: pretrainedFile + twoStages + "sweep.stage.b.train.steps = [1, 2]", sets: "train.epochs=2",
			expected: expected{"rows": "x", "x/a train.steps": "", "x/b train.epochs": "2"},
		},
		"a token budget replaces a micro-batch size": {
			file: trainedFile + "train.micro_batch_size = 2", sets: "train.micro_batch_tokens=64",
			expected: expected{"x train.micro_batch_size": "", "x train.micro_batch_tokens": "64"},
		},
		"a mix replaces a source, and a fraction a validation source": {
			base: trainedFile + "validation.source = 'v.jsonl'", file: extends + "data.mix = [{source = 'builtin:maze'}]\nvalidation.fraction = 0.5",
			expected: expected{"x data.source": "", "x validation.source": "", "x validation.fraction": "0.5"},
		},
		"an empty source does not remove a mix": {
			file:     "model.source = 'a/b'\ndata.mix = [{source = 'builtin:maze'}]\n[train]\n[[variant]]\nname = 'v'\ndata.source = ''",
			expected: expected{"v data.mix": `[{source = "builtin:maze", weight = 1}]`},
		},
		"train.trains overrides a stage's trains": {
			file: pretrainedFile + twoStages + "variant = [{name = 'v', stage.a.train.trains = ['llm']}]", expected: expected{"v/a train.trains": `["llm"]`},
		},
		"--set leaves a variant with no steps untrained": {
			file: trainedFile + oneEval + baseAndTuned, sets: "train.epochs=2", expected: expected{"base stages": "", "tuned train.epochs": "2"},
		},
		"--set leaves a variant that inherits no steps untrained": {
			file: pretrainedFile + oneEval + "train.steps = 0\nvariant = [{name = 'base'}, {name = 'tuned', train.steps = 9}]", sets: "train.steps=2",
			expected: expected{"base stages": "", "tuned train.steps": "2"},
		},
		"--set leaves a variant without [train] untrained": {
			file: pretrainedFile + oneEval + "variant = [{name = 'base'}, {name = 'tuned', train.steps = 9}]", sets: "train.batch_size=2",
			expected: expected{"base stages": "", "tuned train.batch_size": "2"},
		},
		"--set leaves a skipped stage skipped": {
			file: pretrainedFile + twoStages + "variant = [{name = 'v', stage.a.train.steps = 0}]", sets: "train.steps=2", expected: expected{"v stages": "b"},
		},
		"--set trains a file that trains nothing": {
			file: pretrainedFile + oneEval + "train.steps = 0", sets: "train.steps=2", expected: expected{"x train.steps": "2", "x stages": "train"},
		},
		"a top-level sweep of steps leaves the baseline untrained": {
			file:     pretrainedFile + oneEval + baseAndTuned + "sweep.train.steps = [1, 2]",
			expected: expected{"rows": "base tuned[train.steps=1] tuned[train.steps=2]", "base stages": ""},
		},
		"top_p needs only one row that samples": {
			file:     pretrainedFile + "eval = [{name = 'e', source = 'e.tsv', top_p = 0.9}]\nsweep.eval.temperature = [0, 1]",
			expected: expected{"x[eval.temperature=0]:e top_p": "0.9"},
		},
		"an eval ignores the maze keys of data that is not trained on": {
			file: trainedFile + "data.maze.size = 5\neval = [{name = 'e', source = 'e.tsv'}]", sets: "train.steps=0", expected: expected{"x stages": ""},
		},
		"an override may disable inherited keys": {
			file: trainedFile + "data.maze.size = 5", sets: "data.source=a.jsonl", expected: expected{"x data.source": `"$PWD/a.jsonl"`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			writeFiles(t, test.file, test.base)
			e, err := Load("x.toml", strings.Fields(test.sets), &fakeCatalog{})
			if err != nil {
				t.Fatal(err)
			}
			actual := flattenExperiment(e)
			for key, value := range test.expected {
				if actual[key] != value {
					t.Errorf("%s = %s, expected %s", key, actual[key], value)
				}
			}
			assertResolvedRoundTrips(t, e)
		})
	}
}

func TestKeysWithoutEffectAreRejected(t *testing.T) {
	const fileData = "model.source = 'a/b'\ndata.source = 'a.jsonl'\ntrain.steps = 1\n"
	for _, test := range []struct{ file, set, expected string }{
		{file: trainedFile + "eval = [{name = 'e', source = 'e.tsv', top_p = 0.9}]", expected: "x.toml: eval.e.top_p: has no effect on any row: decoding is greedy"},
		{file: trainedFile + oneEval, set: "eval.top_k=5", expected: "--set: eval.top_k: has no effect"},
		{file: fileData + "data.maze.size = 5", expected: `data.maze.size: has no effect on any row: it applies only to the sources ["builtin:maze"]`},
		{file: trainedFile + "eval = [{name = 'e', source = 'e.tsv', maze.seed = 2}]", expected: "eval.e.maze.seed: has no effect"},
		{file: trainedFile + "validation.every = 5", expected: "validation.every: has no effect"},
		{file: trainedFile + "train.lora.rank = 8\ntrain.trains = ['connector']", expected: "train.lora.rank: has no effect"},
		{file: trainedFile + "hosted.sketches = false\nhosted.reasoning = true", expected: "hosted.reasoning: has no effect"},
		{file: "hosted = {url = 'u', model = 'm'}\n" + oneEval, set: "eval.temperature=1", expected: "a hosted model is not sent this setting"},
		{file: trainedFile + oneEval + "variant = [{name = 'base', train.steps = 0}]", set: "train.steps=2", expected: "--set: train.steps: no row of x.toml is trained"},
		{file: pretrainedFile + "stage = [{name = 'a', train.steps = 5}]\nvariant = [{name = 'v', train.epochs = 2}]", expected: "variant.v.train.epochs: has no effect on any row: every stage overrides it"},
		{file: pretrainedFile + "stage = [{name = 'a', trains = ['llm'], train.trains = ['connector']}]", expected: "stage.a.trains: is short for train.trains"},
	} {
		t.Run(test.expected, func(t *testing.T) {
			writeFiles(t, test.file, "")
			_, err := Load("x.toml", strings.Fields(test.set), &fakeCatalog{})
			if err == nil || !strings.Contains(err.Error(), test.expected) {
				t.Errorf("got %v, expected %q", err, test.expected)
			}
		})
	}
}

func TestEpochsWithStepsWarnsOnce(t *testing.T) {
	writeFiles(t, trainedFile+"train.steps = 7\nvariant = [{name = 'a'}, {name = 'b'}]", "")
	var warnings []string
	hooks := Hooks{Warn: func(warning error) { warnings = append(warnings, warning.Error()) }}
	if _, err := LoadWithHooks("x.toml", nil, &fakeCatalog{}, hooks); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(warnings, []string{"x.toml: train.epochs: is ignored, since steps = 7 is set in the same table"}) {
		t.Errorf("got the warnings %q", warnings)
	}
}

func TestStoredSlurmOptionsNeedAuthorization(t *testing.T) {
	writeFiles(t, "extends = 'sub/experiment.toml'", "")
	stored := trainedFile + "slurm.srun_options = ['--task-prolog=./setup']"
	if err := errors.Join(os.WriteFile("sub/experiment.toml", []byte(stored), 0o666), os.WriteFile("sub/manifest.json", nil, 0o666)); err != nil {
		t.Fatal(err)
	}
	errStored := errors.New("stored command")
	hooks := Hooks{Authorize: func(command []string, author Author) error {
		if len(command) > 0 && author == ByResolvedFile {
			return errStored
		}
		return nil
	}}
	if _, err := LoadWithHooks("x.toml", nil, &fakeCatalog{}, hooks); !errors.Is(err, errStored) {
		t.Errorf("got %v, expected %v", err, errStored)
	}
}

func TestRedactedExperimentRoundTrips(t *testing.T) {
	t.Setenv("ABSOLUTE", "/value-1/")
	t.Setenv("RELATIVE", "value-2")
	t.Setenv("HUB_ID", "value-3/model")
	t.Setenv("HOME", "/value-4")
	writeFiles(t, `model.source = '$HUB_ID'
data.mix = [{source = '${RELATIVE}/a.jsonl'}]
validation.source = '~/v.jsonl'
encoder.plugin = 'qwenvit'
loss.command = ['run', '--key=${RELATIVE}']
decoder = {plugin = 'pause', notes = '${ABSOLUTE}/notes'}
eval = [{name = 'e', source = '${ABSOLUTE}/e.tsv'}]
cache.dir = '${ABSOLUTE}'
[train]`, "")
	references := NewReferences()
	e, err := LoadWithHooks("x.toml", nil, &fakeCatalog{}, Hooks{References: references})
	if err != nil {
		t.Fatal(err)
	}
	expected := string(e.FormatResolvedFile())
	redacted := references.RedactExperiment(e)
	if strings.Contains(string(redacted.FormatResolvedFile()), "value-") {
		t.Errorf("a variable's value is stored:\n%s", redacted.FormatResolvedFile())
	}
	expanded, err := NewReferences().ExpandExperiment(redacted, references.ListUnexpanded())
	if err != nil {
		t.Fatal(err)
	}
	writeFiles(t, string(redacted.FormatResolvedFile()), "")
	reloaded, err := Load("x.toml", nil, &fakeCatalog{})
	if err != nil {
		t.Fatal(err)
	}
	for _, actual := range []*Experiment{expanded, reloaded} {
		if string(actual.FormatResolvedFile()) != expected {
			t.Errorf("got\n%s\nexpected\n%s", actual.FormatResolvedFile(), expected)
		}
	}
}
