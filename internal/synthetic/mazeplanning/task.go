// Package mazeplanning is the task builtin:mazeplanning, after Latent Sketchpad's
// MazePlanning. An item is the image of a maze, and its answer is a plan of relative
// actions, given a segment at a time with a sketch of the progress after each.
//
// The package also has the task's scoring rules, the layout of its published JSON
// files, and its dialogue with a hosted model.
package mazeplanning

import (
	"cmp"
	"fmt"
	"image"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"sketchlab/internal/dataset"
	"sketchlab/internal/score"
	"sketchlab/internal/synthetic"
	"sketchlab/internal/synthetic/internal/grid"
	"sketchlab/plugins"
)

// version changes whenever the same options give other samples or images.
const version = 3

// maxSize is the largest number of cells along a side.
const maxSize = 6

// The values of maze.cell_pixels, which also selects the style of images and text.
const (
	smallCellPixels = grid.CellPixels // the small images and compact text for builtin:tiny
	paperCellPixels = 64              // the paper's style; a 6x6 maze is 448 pixels wide

	minPaperCellPixels, maxPaperCellPixels = 32, 128
)

// defaultSizes are the paper's training sizes. It holds out 6x6 for testing.
var defaultSizes = []string{"3x4", "3x5", "4x4", "4x5", "5x5"}

var (
	sizesOption      = synthetic.Option{Key: "maze.sizes", Type: reflect.TypeFor[[]string]()}
	cellPixelsOption = synthetic.Option{Key: "maze.cell_pixels", Type: reflect.TypeFor[int](), Constraints: `min:"1"`, TinyDefault: smallCellPixels}

	info = synthetic.Info{
		Source:          "builtin:mazeplanning",
		Options:         []synthetic.Option{sizesOption, cellPixelsOption, grid.MaxMovesOption, grid.SeedOption},
		TrainCount:      grid.TrainCount,
		ValidationCount: grid.ValidationCount,
		TestCount:       grid.TestCount,
		TinyTokens:      listTokens(),
		Dialogues:       map[string]synthetic.Dialogue{Rule: dialogue{}, LenientRule: dialogue{}},
	}
)

func init() {
	synthetic.Register(Task{})
	score.RegisterRule(Rule, newRule(slices.Equal))
	score.RegisterRule(LenientRule, newRule(reachesGoal))
	dataset.RegisterJSONLayout(layout)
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
	return synthetic.NewSamples(g.formatFingerprint(count), count, g.generateSample), nil
}

// GenerateItems returns count distinct mazes whose walls no training sample has. An
// item's last sketch shows the complete path.
func (Task) GenerateItems(options synthetic.Options, count int) (dataset.Items, error) {
	g, err := newGenerator(options, false)
	if err != nil {
		return nil, err
	}
	return synthetic.CollectDistinctItems(Rule, count, func(attempt, index int) dataset.Item {
		size := g.sizes[index%len(g.sizes)]
		p := g.generatePlan(size, attempt, true)
		images, sketches := p.listImages(g.cellPixels)
		return dataset.Item{
			Prompt:    g.style.question,
			Images:    images,
			Sketches:  sketches,
			Reference: score.Reference{Answers: []string{formatActions(p.legs)}, Category: size.String()},
		}
	})
}

// A generator holds validated options, with their defaults.
type generator struct {
	sizes      []mazeSize // used round-robin
	cellPixels int
	maxMoves   int // the upper bound of the path length, in cells
	seed       uint64
	style      textStyle
}

type mazeSize struct{ rows, columns int }

func (s mazeSize) String() string { return fmt.Sprintf("%dx%d", s.rows, s.columns) }

func parseSize(text string) (mazeSize, error) {
	var size mazeSize
	_, err := fmt.Sscanf(text, "%dx%d", &size.rows, &size.columns)
	if err != nil || size.String() != text || min(size.rows, size.columns) < grid.MinSize || max(size.rows, size.columns) > maxSize {
		return size, fmt.Errorf(`a maze's size is its rows and columns, each from %d to %d, such as "4x5"; not %q`, grid.MinSize, maxSize, text)
	}
	return size, nil
}

func newGenerator(options synthetic.Options, validation bool) (generator, error) {
	g := generator{
		cellPixels: cmp.Or(synthetic.GetOption[int](options, cellPixelsOption.Key), paperCellPixels),
		maxMoves:   cmp.Or(synthetic.GetOption[int](options, grid.MaxMovesOption.Key), maxSize*maxSize),
		seed:       grid.GetSeed(options, validation),
		style:      paperStyle,
	}
	sizes := synthetic.GetOption[[]string](options, sizesOption.Key)
	if len(sizes) == 0 {
		sizes = defaultSizes
	}
	for _, text := range sizes {
		size, err := parseSize(text)
		if err != nil {
			return g, err
		}
		g.sizes = append(g.sizes, size)
	}
	if g.cellPixels == smallCellPixels {
		g.style = compactStyle
	} else if g.cellPixels < minPaperCellPixels || g.cellPixels > maxPaperCellPixels {
		return g, fmt.Errorf("a cell has %d pixels a side, or from %d to %d; not %d", smallCellPixels, minPaperCellPixels, maxPaperCellPixels, g.cellPixels)
	}
	if g.maxMoves < minPlanActions {
		return g, fmt.Errorf("the most moves in a maze must be at least %d, not %d", minPlanActions, g.maxMoves)
	}
	return g, nil
}

// formatFingerprint returns a string that is hashed into training IDs, so its format is fixed.
func (g generator) formatFingerprint(count int) string {
	sizes := make([]string, len(g.sizes))
	for i, size := range g.sizes {
		sizes[i] = fmt.Sprintf("{rows:%d cols:%d}", size.rows, size.columns)
	}
	return fmt.Sprintf("mazeplanning %d {sizes:[%s] cell:%d maxMoves:%d seed:%d} %d",
		version, strings.Join(sizes, " "), g.cellPixels, g.maxMoves, g.seed, count)
}

// generatePlan returns the solved maze at an index of the training or the test split.
func (g generator) generatePlan(size mazeSize, index int, isTest bool) plan {
	random := synthetic.NewRandom(g.seed, index)
	for {
		maze := grid.Generate(size.rows, size.columns, isTest, random)
		for range maze.CellCount() {
			entrance := sampleOpening(maze, random)
			exit := sampleOpening(maze, random)
			p := newPlan(maze, entrance, exit)
			if len(p.moves) <= g.maxMoves && len(listActions(p.legs)) >= minPlanActions {
				p.offset = g.sampleOffset(size, random)
				return p
			}
		}
	}
}

// sampleOffset positions a small maze uniformly on its canvas. Otherwise the last row
// and column, and the names of their cells, would occur only in the largest test mazes.
func (g generator) sampleOffset(size mazeSize, random *rand.Rand) image.Point {
	if g.cellPixels != smallCellPixels {
		return image.Point{}
	}
	return image.Pt(random.IntN(maxSize-size.columns+1), random.IntN(maxSize-size.rows+1))
}

func (g generator) generateSample(index int) dataset.Sample {
	p := g.generatePlan(g.sizes[index%len(g.sizes)], index, false)
	sample := dataset.Sample{ID: "maze " + strconv.Itoa(index), Question: g.style.question, Answer: g.style.formatAnswer(p)}
	sample.Images, sample.Sketches = p.listImages(g.cellPixels)
	for _, segment := range p.splitSegments() {
		thought := g.style.describeSegment(p, segment) + actionsStartTag + formatActions(segment) + actionsEndTag
		sample.Steps = append(sample.Steps, plugins.Step{Thought: thought}, plugins.Step{Sketch: true})
	}
	return sample
}
