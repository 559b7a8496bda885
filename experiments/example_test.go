package experiments_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"sketchlab/experiments"
	"sketchlab/experiments/builtin"
)

// This program trains two variants of a tiny model, and compares them. Its main function must
// begin with builtin.ServeIfRequested(), since the registry starts the program again to serve
// each plugin.
func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	const experiment = `
cache.dir = "cache"
model = { source = "builtin:tiny", width = 24, layers = 1, heads = 2 }
data.source = "builtin:maze"
train = { steps = 3, batch_size = 4 }
eval = [{ name = "maze", source = "builtin:maze", limit = 6, max_tokens = 8 }]
sweep = { "decoder.plugin" = ["text", "skila"] }
`
	selection := experiments.Selection{File: filepath.Join(dir, "tiny.toml"), Dir: filepath.Join(dir, "run")}
	if err := os.WriteFile(selection.File, []byte(experiment), 0o666); err != nil {
		panic(err)
	}

	pluginRegistry, err := builtin.NewRegistry(os.Stderr)
	if err != nil {
		panic(err)
	}
	defer pluginRegistry.Close()
	env := experiments.Environment{Plugins: pluginRegistry}
	ctx := context.Background()

	report, err := experiments.Check(ctx, env, selection, experiments.CheckOptions{})
	if err != nil {
		panic(err)
	}
	fmt.Println("pending trainings:", report.TrainingCount)

	result, err := experiments.Run(ctx, env, selection, experiments.RunOptions{})
	if err != nil {
		panic(err)
	}
	for _, s := range result.Comparison.Scores {
		if s.Primary {
			fmt.Println(s.Variant, "has the", s.Metric, "of", s.N, "items")
		}
	}
	// Output:
	// pending trainings: 2
	// tiny[decoder.plugin=text] has the accuracy of 6 items
	// tiny[decoder.plugin=skila] has the accuracy of 6 items
}
