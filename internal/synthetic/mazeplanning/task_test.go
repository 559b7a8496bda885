package mazeplanning

import (
	"image"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset"
	"sketchlab/internal/synthetic"
	"sketchlab/internal/synthetic/internal/grid"
	_ "sketchlab/internal/synthetic/maze" // the base vocabulary
	"sketchlab/internal/tokenizer"
)

func getAllSizesOptions(cellPixels int) synthetic.Options {
	return synthetic.Options{"maze.sizes": []string{"3x4", "3x5", "4x4", "4x5", "5x5", "6x6"}, "maze.cell_pixels": cellPixels}
}

func generateSample(t *testing.T, options synthetic.Options, index int) dataset.Sample {
	t.Helper()
	samples, err := Task{}.GenerateSamples(options, index+1, false)
	if err != nil {
		t.Fatal(err)
	}
	sample, _ := samples.At(index)
	return sample
}

func getPixel(canvas *picture.RGB, position image.Point) grid.Color {
	return grid.Color(canvas.Pix[(position.Y*canvas.Width+position.X)*3:])
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got %v, expected an error with %q", err, expected)
	}
}

// The test executes the actions on the pixels, by the rules in the question.
func TestActionsReachGoalInImage(t *testing.T) {
	for _, style := range []struct{ cellPixels, firstCenter, wallDistance int }{
		{smallCellPixels, 4, 4}, {minPaperCellPixels, minPaperCellPixels, minPaperCellPixels / 2},
	} {
		getCenter := func(position image.Point) image.Point {
			return position.Mul(style.cellPixels).Add(image.Pt(style.firstCenter, style.firstCenter))
		}
		for i := range 120 {
			sample := generateSample(t, getAllSizesOptions(style.cellPixels), i)
			p := sample.Images[0].(progressImage).plan
			input, _ := sample.Images[0].Decode()
			position := p.locateCell(p.entrance.cell).Add(p.entrance.side.Offset())
			heading := p.entrance.side.Opposite()
			isOpen := func(d grid.Direction) bool {
				edge := getCenter(position).Add(d.Offset().Mul(style.wallDistance))
				return getPixel(input, image.Pt(min(max(edge.X, 0), input.Width-1), min(max(edge.Y, 0), input.Height-1))) != grid.WallColor
			}
			var visited []image.Point
			for j, sketch := range sample.Sketches {
				actions := parseActions(sample.Steps[2*j].Thought)
				if len(actions) > 6 || len(actions) < 4 && j < len(sample.Sketches)-1 || actions[len(actions)-1] != goForward || !sample.Steps[2*j+1].Sketch {
					t.Fatalf("sample %d: got %q, expected 4 to 6 actions that end with %q, and then a sketch", i, actions, goForward)
				}
				for _, action := range actions {
					heading = (heading + map[string]grid.Direction{turnRight: 1, turnLeft: 3}[action]) % grid.DirectionCount
					for isMoving := action == goForward; isMoving; {
						if !isOpen(heading) {
							t.Fatalf("sample %d crosses a wall at %v", i, position)
						}
						position = position.Add(heading.Offset())
						visited = append(visited, position)
						isMoving = !isOpen(heading.Clockwise()) && !isOpen(heading.Clockwise().Opposite()) && getPixel(input, getCenter(position)) != grid.GoalColor
					}
				}
				decoded, _ := sketch.Decode()
				for cell := range p.maze.CellCount() {
					cellPosition := p.locateCell(cell)
					color := getPixel(decoded, getCenter(cellPosition))
					isCurrent := cellPosition == position
					if (color == grid.StartColor || color == arrowColor) != isCurrent || (color == grid.PathColor) != (!isCurrent && slices.Contains(visited, cellPosition)) {
						t.Fatalf("sample %d, sketch %d: unexpected color %v at %v", i, j, color, cellPosition)
					}
				}
			}
			if getPixel(input, getCenter(position)) != grid.GoalColor {
				t.Fatalf("sample %d does not end at the goal", i)
			}
		}
	}
}

func TestSmallCellsEncodeTheirPosition(t *testing.T) {
	sketch, _ := generateSample(t, synthetic.Options{"maze.sizes": []string{"6x6"}, "maze.cell_pixels": smallCellPixels}, 0).Sketches[0].Decode()
	encodings := map[[4]grid.Color]bool{}
	for cell := range 36 {
		var corners [4]grid.Color
		for i := range corners {
			corners[i] = getPixel(sketch, image.Pt(cell%6*8+i%2*7, cell/6*8+i/2*7))
		}
		encodings[corners] = true
	}
	if len(encodings) != 36 || sketch.Width != 48 || sketch.Height != 48 {
		t.Errorf("got %d encodings in %dx%d pixels, expected 36 in 48x48", len(encodings), sketch.Width, sketch.Height)
	}
}

func TestSamplesDependOnlyOnSeedAndIndex(t *testing.T) {
	generateWithSeed := func(seed int) dataset.Sample { return generateSample(t, synthetic.Options{"maze.seed": seed}, 47_799) }
	sample := generateWithSeed(1)
	if !reflect.DeepEqual(sample, generateWithSeed(1)) || sample.Images[0].Key() == generateWithSeed(2).Images[0].Key() {
		t.Error("expected the same sample for the same seed, and another for another seed")
	}
}

func TestItemsAreHeldOutAndBalanced(t *testing.T) {
	samples, _ := Task{}.GenerateSamples(synthetic.Options{"maze.seed": 1}, 10_000, false)
	trainingLayouts := map[string]bool{}
	for i := range samples.Len() {
		sample, _ := samples.At(i)
		trainingLayouts[string(sample.Images[0].(progressImage).plan.maze.Passages)] = true
	}
	items, err := Task{}.GenerateItems(nil, 500)
	if err != nil {
		t.Fatal(err)
	}
	sizeCounts := map[string]int{}
	for i := range items.Len() {
		item, _ := items.At(i)
		sizeCounts[item.Reference.Category]++
		if trainingLayouts[string(item.Images[0].(progressImage).plan.maze.Passages)] {
			t.Fatalf("item %d occurs in training", i)
		}
	}
	if expected := map[string]int{"3x4": 100, "3x5": 100, "4x4": 100, "4x5": 100, "5x5": 100}; !maps.Equal(sizeCounts, expected) {
		t.Errorf("got %v, expected %v", sizeCounts, expected)
	}
}

func TestInvalidOptionsAreRejected(t *testing.T) {
	for expected, options := range map[string]synthetic.Options{
		`not "7x4"`:  {"maze.sizes": []string{"7x4"}},
		`not "4x4x"`: {"maze.sizes": []string{"4x4x"}},
		"a cell has": {"maze.cell_pixels": 9},
		"at least 4": {"maze.max_moves": 2},
	} {
		_, err := Task{}.GenerateSamples(options, 1, false)
		assertErrorContains(t, err, expected)
	}
}

func TestEveryWordIsOneToken(t *testing.T) {
	tinyTokenizer, err := tokenizer.Parse(tokenizer.BuildByteLevelJSON(nil, synthetic.Vocabulary{Planning: true}.ListTokens()))
	if err != nil {
		t.Fatal(err)
	}
	for i := range 50 {
		for _, step := range generateSample(t, getAllSizesOptions(smallCellPixels), i).Steps {
			description, _, _ := strings.Cut(step.Thought, "<")
			expected := len(strings.Fields(description)) + len(parseActions(step.Thought)) + 3 // the colon and two tags
			if ids := tinyTokenizer.Encode(tokenizer.Part{Text: step.Thought, Plain: true}); !step.Sketch && len(ids) != expected {
				t.Fatalf("%q: got %d tokens, expected %d", step.Thought, len(ids), expected)
			}
		}
	}
}
