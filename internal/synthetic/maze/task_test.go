package maze

import (
	"image"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset"
	"sketchlab/internal/score"
	"sketchlab/internal/synthetic"
	"sketchlab/internal/synthetic/internal/grid"
	"sketchlab/internal/tokenizer"
)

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

// The test executes the answer on the pixels, as a model must.
func TestImagesMatchText(t *testing.T) {
	offsets := map[string]image.Point{"up": {0, -1}, "right": {1, 0}, "down": {0, 1}, "left": {-1, 0}}
	for i := range 200 {
		sample := generateSample(t, synthetic.Options{"maze.seed": 3}, i)
		input, _ := sample.Images[0].Decode()
		sketch, _ := sample.Sketches[0].Decode()
		cells := strings.Fields(sample.Steps[2].Thought)[1:]
		moves := strings.Fields(sample.Answer)
		if input.Width != 32 || len(moves) < 2 || len(moves) > 8 || len(cells) != len(moves)+1 ||
			sample.Steps[0].Thought != "from "+cells[0]+" to "+cells[len(moves)] || !sample.Steps[1].Sketch {
			t.Fatalf("sample %d is malformed: %+v", i, sample)
		}
		position := image.Pt(int(cells[0][0]-'a')*8+4, int(cells[0][1]-'1')*8+4)
		if getPixel(input, position) != grid.StartColor {
			t.Fatalf("sample %d does not start at %s", i, cells[0])
		}
		for j, move := range moves {
			for range grid.CellPixels {
				position = position.Add(offsets[move])
				inputColor := getPixel(input, position)
				sketchColor := getPixel(sketch, position)
				if inputColor == grid.WallColor || inputColor == grid.PathColor || !slices.Contains([]grid.Color{grid.PathColor, grid.StartColor, grid.GoalColor}, sketchColor) {
					t.Fatalf("sample %d, move %d: got %v in the input and %v in the sketch, expected a path only in the sketch", i, j, inputColor, sketchColor)
				}
			}
			if actual := string([]rune{'a' + rune(position.X/8), '1' + rune(position.Y/8)}); actual != cells[j+1] {
				t.Fatalf("sample %d, move %d: got the cell %s, expected %s", i, j, actual, cells[j+1])
			}
		}
		if getPixel(input, position) != grid.GoalColor {
			t.Fatalf("sample %d does not end at the goal", i)
		}
	}
}

func TestCellsEncodeWallsAndPosition(t *testing.T) {
	source := generateSample(t, synthetic.Options{"maze.size": maxSize}, 0).Sketches[0].(puzzleImage)
	maze := source.puzzle.maze
	sketch, _ := source.Decode()
	encodings := map[[2]grid.Color]bool{}
	for cell := range maze.CellCount() {
		getCellPixel := func(x, y int) grid.Color {
			return getPixel(sketch, maze.LocateCell(cell).Mul(grid.CellPixels).Add(image.Pt(x, y)))
		}
		encodings[[2]grid.Color{getCellPixel(1, 1), getCellPixel(1, 6)}] = true
		for side, midpoint := range map[grid.Direction]image.Point{grid.Up: {4, 0}, grid.Right: {7, 4}, grid.Down: {4, 7}, grid.Left: {0, 4}} {
			if hasWall := getCellPixel(midpoint.X, midpoint.Y) == grid.WallColor; hasWall == maze.IsOpen(cell, side) {
				t.Errorf("cell %d, side %s: got wall=%t, expected %t", cell, side.Name(), hasWall, !hasWall)
			}
		}
	}
	if len(encodings) != maze.CellCount() {
		t.Errorf("got %d position encodings, expected %d", len(encodings), maze.CellCount())
	}
}

func TestSamplesDependOnlyOnSeedAndIndex(t *testing.T) {
	options := synthetic.Options{"maze.seed": 1}
	sample := generateSample(t, options, 5)
	explicitDefaults := synthetic.Options{"maze.size": 4, "maze.min_moves": 2, "maze.max_moves": 8, "maze.seed": 1}
	if repeated := generateSample(t, explicitDefaults, 5); !reflect.DeepEqual(sample, repeated) {
		t.Errorf("got %+v, expected %+v", repeated, sample)
	}
	for i, other := range []picture.Source{sample.Sketches[0], generateSample(t, synthetic.Options{"maze.seed": 2}, 5).Images[0], generateSample(t, options, 6).Images[0]} {
		if other.Key() == sample.Images[0].Key() {
			t.Errorf("image %d has the key of the sample's image, expected another", i)
		}
	}
}

func TestItemsAreHeldOutAndDistinct(t *testing.T) {
	trainingLayouts := map[string]bool{}
	for i := range 5000 {
		trainingLayouts[string(generateSample(t, synthetic.Options{"maze.seed": i % 3}, i).Images[0].(puzzleImage).puzzle.maze.Passages)] = true
	}
	items, err := Task{}.GenerateItems(nil, 1000)
	if err != nil {
		t.Fatal(err)
	}
	seen := map[picture.Key]bool{}
	var responses []score.Response
	for i := range items.Len() {
		item, _ := items.At(i)
		input, _ := item.Images[0].Decode()
		if trainingLayouts[string(item.Images[0].(puzzleImage).puzzle.maze.Passages)] || seen[input.Key()] || len(item.Sketches) != 1 {
			t.Fatalf("item %d occurs in training, is a duplicate or has no sketch", i)
		}
		seen[input.Key()] = true
		responses = append(responses, score.Response{Reference: item.Reference, Text: "<answer>" + item.Reference.Answers[0] + "</answer>"})
	}
	if result, err := score.Score(items.Rule(), "", responses); err != nil || result.Metrics[0].Value != 100 || result.Metrics[0].N != 1000 {
		t.Errorf("got %+v, %v; expected the accuracy 100 on 1000 items", result.Metrics, err)
	}
}

func TestRuleComputesAccuracy(t *testing.T) {
	reference := score.Reference{Answers: []string{"up"}}
	result, err := score.Score(Rule, "", []score.Response{{Reference: reference, Text: "<answer>up</answer>"}, {Reference: reference, Text: "<answer>left</answer>"}})
	if err != nil {
		t.Fatal(err)
	}
	if m := result.Metrics[0]; len(result.Metrics) != 1 || m.Name != "accuracy" || m.Value != 50 || m.Max != 100 || m.N != 2 || len(m.Influence) != 2 {
		t.Errorf("got %+v, expected only an accuracy of 50 out of 100 on 2 items", result.Metrics)
	}
}

func TestInvalidOptionsAreRejected(t *testing.T) {
	for expected, options := range map[string]synthetic.Options{
		"size must be":        {"maze.size": 9},
		"fewest moves":        {"maze.min_moves": 16, "maze.max_moves": 20},
		"less than the":       {"maze.min_moves": 5, "maze.max_moves": 4},
		"distinct test items": {"maze.size": 3},
	} {
		if _, err := (Task{}).GenerateItems(options, 10000); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%v: got %v, expected %q", options, err, expected)
		}
	}
}

func TestEveryWordIsOneToken(t *testing.T) {
	tinyTokenizer, err := tokenizer.Parse(tokenizer.BuildByteLevelJSON(nil, info.TinyTokens))
	if err != nil {
		t.Fatal(err)
	}
	for i := range 50 {
		s := generateSample(t, synthetic.Options{"maze.size": maxSize}, i)
		parts := []string{s.Question, "<think>", s.Steps[0].Thought, "</think>", "<think>", s.Steps[2].Thought, "</think>", "<answer>", s.Answer, "</answer>"}
		expected := len(strings.Fields(strings.Join(parts, " "))) + 1 // the question's period
		if ids := tinyTokenizer.Encode(tokenizer.Part{Text: strings.Join(parts, ""), Plain: true}); len(ids) != expected {
			t.Fatalf("%q: got %d tokens, expected %d", parts, len(ids), expected)
		}
	}
}

func BenchmarkSample(b *testing.B) {
	samples, _ := Task{}.GenerateSamples(nil, 1<<30, false)
	for i := 0; b.Loop(); i++ {
		sample, _ := samples.At(i)
		sample.Images[0].Key()
	}
}
