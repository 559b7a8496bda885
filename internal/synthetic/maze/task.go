// Package maze is the task builtin:maze. An item is the image of a maze, and its answer
// is the list of moves from start to goal. builtin:tiny learns it in minutes.
package maze

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset"
	"sketchlab/internal/score"
	"sketchlab/internal/score/extract"
	"sketchlab/internal/synthetic"
	"sketchlab/internal/synthetic/internal/grid"
	"sketchlab/plugins"
)

// version changes whenever the same options give other samples or images.
const version = 2

// maxSize is the largest number of cells along a side.
const maxSize = 8

// Rule is the name of the task's scoring rule: the accuracy of complete lists of moves.
const Rule = "maze"

var (
	sizeOption     = synthetic.Option{Key: "maze.size", Type: reflect.TypeFor[int](), Constraints: `min:"2"`}
	minMovesOption = synthetic.Option{Key: "maze.min_moves", Type: reflect.TypeFor[int](), Constraints: `min:"1"`}

	info = synthetic.Info{
		Source:           "builtin:maze",
		Options:          []synthetic.Option{sizeOption, minMovesOption, grid.MaxMovesOption, grid.SeedOption},
		TrainCount:       grid.TrainCount,
		ValidationCount:  grid.ValidationCount,
		TestCount:        grid.TestCount,
		TinyTokens:       listTokens(),
		IsBaseVocabulary: true,
	}
)

func init() {
	synthetic.Register(Task{})
	score.RegisterRule(Rule, score.Rule{Validate: score.ValidateText, ScoreResponse: scoreResponse, ComputeMetrics: score.ComputeAccuracyMetrics})
}

// scoreResponse ignores the extractor, as VLMEvalKit has no such task to match.
func scoreResponse(_ extract.Extractor, response score.Response) (string, float64) {
	return score.MatchExact(extract.Strict, response)
}

// Task implements [synthetic.Task].
type Task struct{}

// Info returns the task's declaration.
func (Task) Info() synthetic.Info { return info }

// GenerateSamples returns count training or validation samples.
func (Task) GenerateSamples(options synthetic.Options, count int, validation bool) (dataset.Samples, error) {
	g, err := newGenerator(options, validation)
	if err != nil {
		return nil, err
	}
	// The fingerprint is hashed into training IDs, so its format is fixed.
	fingerprint := fmt.Sprintf("maze %d {Size:%d MinMoves:%d MaxMoves:%d Seed:%d} %d", version, g.size, g.minMoves, g.maxMoves, g.seed, count)
	return synthetic.NewSamples(fingerprint, count, g.generateSample), nil
}

// GenerateItems returns count distinct puzzles whose walls no training sample has.
func (Task) GenerateItems(options synthetic.Options, count int) (dataset.Items, error) {
	g, err := newGenerator(options, false)
	if err != nil {
		return nil, err
	}
	return synthetic.CollectDistinctItems(Rule, count, func(attempt, _ int) dataset.Item {
		p := g.generatePuzzle(attempt, true)
		return dataset.Item{
			Prompt:    question,
			Images:    []picture.Source{puzzleImage{p, false}},
			Sketches:  []picture.Source{puzzleImage{p, true}},
			Reference: score.Reference{Answers: []string{p.formatAnswer()}, Category: fmt.Sprintf("%d moves", len(p.moves))},
		}
	})
}

// A generator holds validated options, with their defaults.
type generator struct {
	size               int // cells along a side
	minMoves, maxMoves int // bounds of the path length
	seed               uint64
}

// newGenerator rejects options for which rejection sampling would rarely succeed.
func newGenerator(options synthetic.Options, validation bool) (generator, error) {
	g := generator{
		size:     cmp.Or(synthetic.GetOption[int](options, sizeOption.Key), 4),
		minMoves: cmp.Or(synthetic.GetOption[int](options, minMovesOption.Key), 2),
		maxMoves: cmp.Or(synthetic.GetOption[int](options, grid.MaxMovesOption.Key), 8),
		seed:     grid.GetSeed(options, validation),
	}
	minMovesLimit := g.size * g.size / 2
	switch {
	case g.size < grid.MinSize || g.size > maxSize:
		return g, fmt.Errorf("a maze's size must be from %d to %d, not %d", grid.MinSize, maxSize, g.size)
	case g.minMoves < 1 || g.minMoves > minMovesLimit:
		return g, fmt.Errorf("the fewest moves in a maze of size %d must be from 1 to %d, not %d", g.size, minMovesLimit, g.minMoves)
	case g.maxMoves < g.minMoves:
		return g, fmt.Errorf("the most moves in a maze, %d, are less than the fewest, %d", g.maxMoves, g.minMoves)
	}
	return g, nil
}

// A puzzle is a maze with its solution.
type puzzle struct {
	maze  grid.Grid
	cells []int // from start to goal
	moves []grid.Direction
}

func (p puzzle) start() int { return p.cells[0] }
func (p puzzle) goal() int  { return p.cells[len(p.cells)-1] }

// generatePuzzle returns the puzzle at an index of the training or the test split.
func (g generator) generatePuzzle(index int, isTest bool) puzzle {
	random := synthetic.NewRandom(g.seed, index)
	for {
		maze := grid.Generate(g.size, g.size, isTest, random)
		for range maze.CellCount() {
			start := random.IntN(maze.CellCount())
			goal := random.IntN(maze.CellCount())
			if moves := maze.FindMoves(start, goal); len(moves) >= g.minMoves && len(moves) <= g.maxMoves {
				return puzzle{maze, maze.ListCells(start, moves), moves}
			}
		}
	}
}

func (g generator) generateSample(index int) dataset.Sample {
	p := g.generatePuzzle(index, false)
	return dataset.Sample{
		ID:       "maze " + strconv.Itoa(index),
		Question: question,
		Images:   []picture.Source{puzzleImage{p, false}},
		Steps:    []plugins.Step{{Thought: p.formatEndpoints()}, {Sketch: true}, {Thought: p.formatPath()}},
		Sketches: []picture.Source{puzzleImage{p, true}},
		Answer:   p.formatAnswer(),
	}
}
