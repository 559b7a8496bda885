package config

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"sketchlab/experiments/config/internal/tree"
	"sketchlab/plugins"
	"sketchlab/registry"
)

// fakeCatalog knows a few plugins, and one model that provides its own decoder.
type fakeCatalog struct{ inspectCount int }

func (*fakeCatalog) Describe(spec registry.Spec) (plugins.Info, error) {
	tokens, source := plugins.Option{Name: "tokens", Default: 27}, plugins.Option{Name: "source", Default: "own/" + spec.Name}
	size := plugins.Option{Name: "size", Default: 0}
	options, ok := map[string][]plugins.Option{
		"skila": {tokens, {Name: "feed", Default: "self", Choices: []string{"self", "target"}}},
		"pause": {tokens, {Name: "notes", Default: "", Path: true}}, "text": {{Name: "thoughts", Default: true}},
		"siglip2": {source, size}, "clip": {source}, "qwenvit": {source, size},
		"mse": nil, "cosine": nil, "": {size},
	}[spec.Name]
	if !ok {
		return plugins.Info{}, fmt.Errorf("no %s %q", spec.Kind, spec.Name)
	}
	return plugins.Info{Kind: spec.Kind, Name: spec.Name, Options: options}, nil
}

func (c *fakeCatalog) Inspect(model string) (ModelInfo, error) {
	c.inspectCount++
	info := ModelInfo{Base: model, DynamicResolution: true}
	if model == "released/skila" {
		info.Defaults = tree.Table{"decoder": tree.Table{"plugin": "skila", "tokens": int64(9)}}
	}
	return info, nil
}

func (*fakeCatalog) Interventions() []string { return []string{"zero", "swap"} }

// Method gives the decoder pause a loss of its own, a head and a task.
func (*fakeCatalog) Method(decoder Plugin) (plugins.Method, error) {
	if decoder.Name != "pause" {
		return plugins.Method{}, nil
	}
	return plugins.Method{Parts: []string{"head", "vae"}, Tasks: []string{"vae"}, Loss: "cosine", LossWeight: 2}, nil
}

const (
	pretrainedFile = "model.source = 'Qwen/VL'\ndata.source = 'builtin:maze'\n"
	trainedFile    = pretrainedFile + "train.epochs = 1\n"
	tinyFile       = "model.source = 'builtin:tiny'\ndata.source = 'builtin:maze'\n"
	oneEval        = "eval = [{name = 'e', source = 'builtin:maze'}]\n"
	twoStages      = "stage = [{name = 'a', trains = ['connector'], train.steps = 5, decoder.plugin = 'text'}, {name = 'b'}]\n"
)

// writeFiles creates x.toml, and sub/base.toml if there is one, in a new working directory.
func writeFiles(t *testing.T, file, base string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, text := range map[string]string{"x.toml": file, "sub/base.toml": base, "sub/plugin.py": "", "sub/owner/model": ""} {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}

// flattenExperiment returns every value of an experiment as "ROW KEY", "ROW/STAGE KEY" or
// "ROW:EVAL KEY", with the working directory as $PWD.
func flattenExperiment(e *Experiment) map[string]string {
	dir, _ := os.Getwd()
	values := map[string]string{}
	add := func(prefix string, settings any) {
		for key, value := range Flatten(prefix+" ", settings) {
			values[key] = strings.ReplaceAll(Format(value), dir, "$PWD")
		}
	}
	var rows []string
	for _, row := range e.Rows {
		rows = append(rows, row.Name)
		add(row.Name, row.Settings)
		var stages []string
		for _, stage := range row.Stages {
			stages = append(stages, stage.Name)
			add(row.Name+"/"+stage.Name, stage.Settings)
		}
		values[row.Name+" stages"] = strings.Join(stages, " ")
		for _, eval := range row.Evals {
			add(row.Name+":"+eval.Name, eval)
		}
	}
	values["rows"] = strings.Join(rows, " ")
	return values
}

func TestLoadResolvesSettings(t *testing.T) {
	t.Setenv("DATA", "/data")
	type expected = map[string]string // "" for a key that must be absent
	for name, test := range map[string]struct {
		file, base string
		sets       []string
		expected   expected
	}{
		"the paper's defaults": {file: trainedFile, expected: expected{
			"rows": "x", "x stages": "train", "x seeds": "[1]", "x train.batch_size": "128", "x train.learning_rate": "1e-05",
			"x train.projector_learning_rate": "0.0001", "x train.trains": `["llm", "projector"]`, "x loss.weight": "0.5",
			"x decoder.tokens": "27", "x encoder.source": `"own/siglip2"`, "x model.picture_tokens": "[128, 5120]",
		}},
		"the tiny model's defaults": {file: tinyFile + "[train]", expected: expected{
			"x train.steps": "1200", "x train.batch_size": "32", "x train.projector_learning_rate": "0.003",
			"x train.connector_learning_rate": "0.003", "x train.trains": `["connector", "llm", "projector"]`,
			"x decoder.tokens": "4", "x encoder.source": `"builtin:tiny"`, "x model.picture_tokens": "",
		}},
		"LoRA has its own learning rate": {file: trainedFile + "train.lora.rank = 8\ntrain.recompute = true\ntrain.keep = 'last'", expected: expected{
			"x train.learning_rate": "0.0002", "x train.lora.alpha": "16", "x train.recompute": "true", "x train.keep": "1",
			"x train.lora.targets": `["down_proj", "gate_proj", "k_proj", "o_proj", "q_proj", "up_proj", "v_proj"]`,
		}},
		"LoRA is only for the language model": {
			file: trainedFile + "train.lora.rank = 8", sets: []string{"train.trains=['connector']"}, expected: expected{"x train.lora.rank": "", "x train.learning_rate": "1e-05"},
		},
		"epochs replace the default steps":  {file: tinyFile + "train.epochs = 2", expected: expected{"x train.steps": "", "x train.epochs": "2"}},
		"steps take precedence over epochs": {file: trainedFile + "train.steps = 7", expected: expected{"x train.steps": "7", "x train.epochs": ""}},
		"a new connector is trained": {file: trainedFile + "model.tower.plugin = 'clip'", expected: expected{
			"x train.trains": `["connector", "llm", "projector"]`, "x train.connector_learning_rate": "0.0001", "x model.tower.source": `"own/clip"`,
		}},
		"qwenvit is the model's tower": {file: trainedFile + "encoder.plugin = 'qwenvit'", expected: expected{"x encoder.source": `"Qwen/VL"`}},
		"no [train] evaluates only":    {file: pretrainedFile + oneEval, expected: expected{"x stages": "", "x decoder.plugin": `"text"`}},
		"a model provides its decoder": {file: "model.source = 'released/skila'\ndecoder.feed = 'target'\n" + oneEval, expected: expected{"x decoder.plugin": `"skila"`, "x decoder.tokens": "9", "x decoder.feed": `"target"`}},
		"precedence": {
			base: pretrainedFile + "train = {steps = 1, batch_size = 1, clip = 1, warmup = 0.1, weight_decay = 1}",
			file: "extends = 'sub/base.toml'\ntrain = {batch_size = 2, clip = 2, warmup = 0.2, weight_decay = 2}\n" +
				"[[variant]]\nname = 'v'\ntrain = {clip = 3, warmup = 0.3, weight_decay = 3}\nsweep = {'train.warmup' = [0.4], train.weight_decay = [4, 6]}",
			sets: []string{"train.weight_decay=5"},
			expected: expected{
				"rows": "v[train.warmup=0.4]", "v[train.warmup=0.4] train.steps": "1", "v[train.warmup=0.4] train.batch_size": "2",
				"v[train.warmup=0.4] train.clip": "3", "v[train.warmup=0.4] train.warmup": "0.4", "v[train.warmup=0.4] train.weight_decay": "5",
			},
		},
		"a top-level sweep serves variants with none": {
			file: trainedFile + "sweep = {'loss.weight' = [1, 0.5], 'loss.plugin' = ['mse', 'cosine']}\n" +
				"variant = [{name = 'a'}, {name = 'b', sweep = {}}, {name = 'c', sweep.decoder.tokens = [3]}]",
			expected: expected{"rows": "a[loss.plugin=mse,loss.weight=1] a[loss.plugin=mse,loss.weight=0.5] " +
				"a[loss.plugin=cosine,loss.weight=1] a[loss.plugin=cosine,loss.weight=0.5] b c[decoder.tokens=3]"},
		},
		"paths are relative to the file that holds them": {
			base: "model.source = 'owner/model'\ndata.source = 'train'\nencoder.source = 'google/siglip'\nloss.command = ['./run', 'plugin.py', 'fast']\n[train]",
			file: "extends = 'sub/base.toml'\neval = [{name = 'a', source = 'a.tsv'}, {name = 'b', source = '${DATA}/b.tsv'}]",
			expected: expected{
				"x model.source": `"$PWD/sub/owner/model"`, "x data.source": `"$PWD/sub/train"`, "x encoder.source": `"google/siglip"`,
				"x loss.command": `["$PWD/sub/run", "$PWD/sub/plugin.py", "fast"]`, "x loss.plugin": "", "x:a source": `"$PWD/a.tsv"`, "x:b source": `"/data/b.tsv"`,
			},
		},
		"an overridden variable need not be set": {
			base: "data.source = '${UNSET}'", file: "extends = 'sub/base.toml'\n" + trainedFile, expected: expected{"x data.source": `"builtin:maze"`},
		},
		"a change of plugin keeps common options but no source": {
			file: trainedFile + "encoder = {plugin = 'siglip2', source = 'my/siglip', size = 8}\ndecoder = {plugin = 'skila', tokens = 3, feed = 'target'}\nloss.weight = 2\n" +
				"variant = [{name = 'a', encoder.plugin = 'qwenvit', decoder.plugin = 'pause', loss.plugin = 'cosine'}, " +
				"{name = 'b', encoder.plugin = 'siglip2'}, {name = 'c', encoder = {plugin = 'clip', source = 'my/clip'}}]",
			expected: expected{
				"a encoder.source": `"Qwen/VL"`, "a encoder.size": "8", "a decoder.tokens": "3", "a decoder.feed": "", "a loss.weight": "2",
				"b encoder.source": `"my/siglip"`, "c encoder.source": `"my/clip"`, "c encoder.size": "",
			},
		},
		"--set reaches the plugins that declare the option": {
			file: trainedFile + "variant = [{name = 'a', decoder.plugin = 'text'}, {name = 'b'}]", sets: []string{"decoder.tokens=2", "data.system=Be brief, 1=1."},
			expected: expected{"a decoder.tokens": "", "b decoder.tokens": "2", "b data.system": `"Be brief, 1=1."`},
		},
		"stages": {
			file: pretrainedFile + oneEval + twoStages + "train.steps = 9\nvariant = [{name = 'v', decoder.tokens = 2, train.steps = 8}, " +
				"{name = 'w', stage.a.train.steps = 0, stage.b.trains = ['llm']}, {name = 'base', train.steps = 0}]",
			expected: expected{
				"v stages": "a b", "v/a train.steps": "5", "v/a train.trains": `["connector"]`, "v/a decoder.plugin": `"text"`,
				"v/b train.steps": "8", "v decoder.tokens": "2", "w stages": "b", "w/b train.trains": `["llm"]`, "base stages": "",
			},
		},
		"a decoder provides parts and a loss": {
			file:     trainedFile + "decoder.plugin = 'pause'\ntrain.trains = ['head', 'projection']\nvariant = [{name = 'a'}, {name = 'b', loss.plugin = 'mse'}]",
			expected: expected{"a loss.plugin": `"cosine"`, "a loss.weight": "2", "b loss.plugin": `"mse"`, "b loss.weight": "2"},
		},
		"sha256 is dropped with its plugin, and a path is relative to its file": {
			base:     trainedFile + "decoder = {plugin = 'pause', sha256 = 'ab', timeout = 5, notes = 'plugin.py'}",
			file:     "extends = 'sub/base.toml'\nvariant = [{name = 'a'}, {name = 'b', decoder.plugin = 'text'}]",
			expected: expected{"a decoder.sha256": `"ab"`, "a decoder.timeout": "5", "a decoder.notes": `"$PWD/sub/plugin.py"`, "b decoder.sha256": ""},
		},
		"a mix, with small mazes for the tiny model": {
			file:     "model.source = 'builtin:tiny'\ndata.mix = [{source = 'builtin:mazeplanning'}, {source = 'a.jsonl', weight = 2}]\n[train]",
			expected: expected{"x data.mix": `[{source = "builtin:mazeplanning", weight = 1}, {source = "$PWD/a.jsonl", weight = 2}]`, "x data.maze.cell_pixels": "8"},
		},
		"a hosted model needs no other, unless that draws for it": {
			file: oneEval + "hosted = {url = 'u', model = 'm'}\ndata.source = 'builtin:maze'\ntrain.steps = 1\n" +
				"variant = [{name = 'a'}, {name = 'b', hosted.sketches = true, model.source = 'Qwen/VL'}]",
			expected: expected{"a stages": "", "a hosted.model": `"m"`, "b stages": "train"},
		},
		"--set takes precedence over a stage": {
			file: pretrainedFile + twoStages, sets: []string{"stage.b.train.steps=3", "train.steps=2"},
			expected: expected{"x/a train.steps": "2", "x/b train.steps": "3"},
		},
		"evals inherit, and are reached by name or all at once": {
			file: pretrainedFile + "data.system = 'S'\nmodel.picture_tokens = 64\n" +
				"eval = [{name = 'a', source = 'a.tsv'}, {name = 'b.c', source = 'b.tsv', system = '', picture_tokens = [2, 4]}]",
			sets:     []string{"eval.limit=5", `eval."b.c".limit=6`},
			expected: expected{"x:a limit": "5", "x:b.c limit": "6", "x:a system": `"S"`, "x:b.c system": "", "x:a picture_tokens": "[0, 64]", "x:b.c picture_tokens": "[2, 4]"},
		},
		"variants replace an extended file's, and its baseline may go with them": {
			base: trainedFile + "variant = [{name = 'a'}]\ntable.baseline = 'a'", file: "extends = 'sub/base.toml'\nvariant = [{name = 'b'}]", expected: expected{"rows": "b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			writeFiles(t, test.file, test.base)
			e, err := Load("x.toml", test.sets, &fakeCatalog{})
			if err != nil {
				t.Fatal(err)
			}
			got := flattenExperiment(e)
			for key, expected := range test.expected {
				if got[key] != expected {
					t.Errorf("%s = %s, expected %s", key, got[key], expected)
				}
			}
			assertResolvedRoundTrips(t, e)
		})
	}
}

func TestTrainsIsValidatedAgainstDecoderParts(t *testing.T) {
	for trains, expected := range map[string]string{
		"'haed'":       `x.toml: train.trains: unknown value "haed"; did you mean "head"?`,
		"'vae', 'llm'": `"vae" trains on images alone`,
	} {
		writeFiles(t, trainedFile+"decoder.plugin = 'pause'\ntrain.trains = ["+trains+"]", "")
		if _, err := Load("x.toml", nil, &fakeCatalog{}); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
}

// assertResolvedRoundTrips checks that the resolved file is equivalent in another directory.
func assertResolvedRoundTrips(t *testing.T, e *Experiment) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "resolved.toml")
	if err := os.WriteFile(path, e.FormatResolvedFile(), 0o666); err != nil {
		t.Fatal(err)
	}
	reloaded, err := Load(path, nil, &fakeCatalog{})
	if err != nil {
		t.Fatalf("%v\n%s", err, e.FormatResolvedFile())
	}
	if diff := cmp.Diff(string(e.FormatResolvedFile()), string(reloaded.FormatResolvedFile())); diff != "" {
		t.Errorf("the resolved file resolves to another (-first +second):\n%s", diff)
	}
}

func TestLoadRejectsInvalidFiles(t *testing.T) {
	for _, test := range []struct{ file, base, set, expected string }{
		{file: "name = 'a'\n[train\n", expected: "x.toml: line 2: "},
		{file: "\n\nname = a\nseeds = [1]", expected: "x.toml: line 3: "},
		{file: "name = 'a'\n\n\nname = 'b'\n", expected: "x.toml: line 4: "},
		{file: "[trian]", expected: `x.toml: trian: unknown key; did you mean "train"?`},
		{file: trainedFile + "train.Steps = 1", expected: `x.toml: train.Steps: unknown key; did you mean "steps"?`},
		{base: "train.learning_rat = 1", file: "extends = 'sub/base.toml'\n" + trainedFile, expected: `base.toml: train.learning_rat: unknown key; did you mean "learning_rate"?`},
		{file: trainedFile + "[[variant]]\nname = 'a b'\nloss.wieght = 1", expected: `x.toml: variant."a b".loss.wieght: unknown key for the loss "mse"; did you mean "weight"?`},
		{file: trainedFile + "eval = [{name = 'e', source = 'e.tsv', limt = 1}]", expected: `eval.e.limt: unknown key; did you mean "limit"?`},
		{file: trainedFile + "sweep.'loss.wait' = [1]", expected: `sweep."loss.wait": unknown key`},
		{file: trainedFile, set: "train.step=1", expected: `--set: train.step: unknown key; did you mean "steps"?`},
		{file: trainedFile + "decoder.plugin = 'skila'", set: "decoder.token=1", expected: `--set: decoder.token: unknown key for the decoder "skila"; did you mean "tokens"?`},
		{file: trainedFile, set: "train.steps", expected: "--set train.steps: expected key=value"},
		{file: trainedFile + "decoder = {plugin = 'skila', fed = 'self'}\nvariant = [{name = 'a', decoder.plugin = 'text'}]", expected: `decoder.fed: unknown key for the decoder "skila"`},
		{file: trainedFile + "variant = [{name = 'a', decoder = {plugin = 'text', tokens = 3}}, {name = 'b'}]", expected: `variant.a.decoder.tokens: unknown key for the decoder "text"`},

		{file: trainedFile + "data.maze.sizes = ['4x4']", expected: "data.maze.sizes: builtin:maze has no such setting"},
		{file: trainedFile + "data.mix = [{source = 'a.jsonl'}]", expected: "data.mix: data takes a source or a mix"},
		{file: trainedFile + "hosted.model = 'm'", expected: "hosted: needs both a url and a model"},
		{file: trainedFile + "train.steps = '10'", expected: `train.steps: expected a whole number, not the string "10"`},
		{file: trainedFile + "train.steps = 1.5", expected: "train.steps: expected a whole number, not 1.5"},
		{file: trainedFile + "train.learning_rate = nan", expected: "train.learning_rate: expected a number, not NaN"},
		{file: trainedFile + "seeds = 1", expected: "seeds: expected a list"},
		{file: trainedFile + "decoder = 'text'", expected: "decoder: expected a table"},
		{file: trainedFile + "[eval]\nname = 'e'", expected: "eval: expected an array of tables"},
		{file: trainedFile + "[variant]\nname = 'e'", expected: "variant: expected an array of tables"},
		{file: trainedFile + "decoder.tokens = '4'", expected: `x.toml: decoder.tokens: must be an integer, not "4"`},

		{file: trainedFile + "train.batch_size = 0", expected: "train.batch_size: must be at least 1, not 0"},
		{file: trainedFile + "validation.fraction = 1", expected: "validation.fraction: must be below 1, not 1"},
		{file: trainedFile + "train.schedule = 'Cosine'", expected: `train.schedule: unknown value "Cosine"; did you mean "cosine"?`},
		{file: trainedFile + "eval = [{name = 'e', source = 'e.tsv', interventions = ['swop']}]", expected: `did you mean "swap"?`},
		{file: trainedFile + "eval = [{name = 'e', source = 'e.tsv', rule = 'mmpv'}]", expected: `eval.e.rule: unknown value "mmpv"; did you mean "mmvp"?`},
		{file: trainedFile + "model.picture_tokens = [9, 4]", expected: "model.picture_tokens: expected the maximum token count"},
		{file: trainedFile + "model.width = 32", expected: "model.width: only builtin:tiny has a size"},
		{file: trainedFile + "encoder.plugin = 'dino'", expected: `x.toml: encoder.plugin: no encoder "dino"`},
		{file: trainedFile + "validation.keep = 'best'", expected: "validation.keep: choosing the best checkpoint needs"},
		{file: trainedFile + "name = '../up'", expected: "name: must be a valid directory name"},
		{file: trainedFile, set: "data.source=builtin:mace", expected: `data.source: unknown value "builtin:mace"; did you mean "builtin:maze"?`},
		{file: trainedFile, set: "data.source=${UNSET}/x", expected: "data.source: the environment variable UNSET is not set"},
		{file: trainedFile + "variant = [{name = 'base'}]\ntable.baseline = 'bsae'", expected: `table.baseline: no variant is called "bsae"; did you mean "base"?`},

		{file: "", expected: `model.source: "x" needs a model`},
		{file: "model.source = 'a/b'\n[train]", expected: `data.source: "x" is trained, so it needs data`},
		{file: pretrainedFile, expected: `"x" has nothing to do`},
		{file: trainedFile + "eval = [{name = 'e'}]", expected: "eval.e: needs a source"},
		{file: trainedFile + "variant = [{name = 'a'}, {}]", expected: "variant[2]: needs a name"},

		{file: trainedFile + "seeds = [1, 1]", expected: "seeds: 1 is listed twice"},
		{file: trainedFile + "variant = [{name = 'a'}, {name = 'a'}]", expected: `the name "a" is used twice`},
		{file: trainedFile + "sweep.loss.weight = [1, 1.0]", expected: `two rows are called "x[loss.weight=1]"`},
		{file: trainedFile + "sweep.loss.weight = []", expected: "the list of values to try is empty"},
		{file: trainedFile + "sweep = {a = [" + strings.Repeat("1,", 40) + "], b = [" + strings.Repeat("1,", 40) + "]}", expected: "more than 1000 points"},
		{file: "extends = 'sub/base.toml'", base: "extends = '../x.toml'", expected: "base.toml: extends: ../x.toml makes a cycle"},
		{file: "extends = 'none.toml'", expected: "x.toml: extends: "},
		{file: pretrainedFile + twoStages, set: "stage.c.train.steps=1", expected: "stage.c: no stage has this name"},
		{file: pretrainedFile + "stage = [{name = 'a', model.source = 'c/d'}]", expected: "stage.a.model.source: a stage continues with the model"},
	} {
		t.Run(test.expected, func(t *testing.T) {
			writeFiles(t, test.file, test.base)
			var catalog fakeCatalog
			_, err := Load("x.toml", strings.Fields(test.set), &catalog)
			if err == nil || !strings.Contains(err.Error(), test.expected) {
				t.Errorf("got %v, expected %q", err, test.expected)
			}
			if catalog.inspectCount > 0 {
				t.Error("the model was inspected before the error was found")
			}
		})
	}
}

func TestLoadAcceptsBOMCRLFAndUTF16(t *testing.T) {
	const utf8Text = trainedFile + "data.system = '''\nTwo\nlinés'''\n"
	utf16Text := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(utf8Text)) {
		utf16Text = append(utf16Text, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{"BOM and CRLF": "\ufeff" + strings.ReplaceAll(utf8Text, "\n", "\r\n"), "UTF-16": string(utf16Text)} {
		writeFiles(t, text, "")
		if e, err := Load("x.toml", nil, &fakeCatalog{}); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := e.Rows[0].Data.System; got != "Two\nlinés" {
			t.Errorf("%s: the system prompt is %q", name, got)
		}
	}
}
