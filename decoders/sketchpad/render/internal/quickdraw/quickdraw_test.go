package quickdraw

import (
	"image/color"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const (
	simplified = `{"word":"kite","drawing":[[[0,255],[3,4]],[[7],[8]]]}`
	raw        = `{"word":"kite","drawing":[[[410.5,-2],[90,91.25],[0,17]]]}`
)

// sampleDistinctDrawings returns the distinct drawings sampled from a file, or the first error.
func sampleDistinctDrawings(t *testing.T, text string) (drawings []Drawing, err error) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "kite.ndjson"), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	dataset, err := Open(dir)
	if err != nil {
		return nil, err
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		d, err := dataset.SampleDrawing(r)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(drawings, func(seen Drawing) bool { return reflect.DeepEqual(seen, d) }) {
			drawings = append(drawings, d)
		}
	}
	slices.SortFunc(drawings, func(a, b Drawing) int { return len(a) - len(b) })
	return drawings, nil
}

func TestEveryDrawingIsSampled(t *testing.T) {
	expected := []Drawing{{{{410.5, 90}, {-2, 91.25}}}, {{{0, 3}, {255, 4}}, {{7, 8}}}}
	for _, text := range []string{
		simplified + "\n" + raw + "\n",
		simplified + "\n" + raw,
		"\ufeff" + simplified + "\r\n\r\n \r\n" + raw + "\r\n\r\n",
	} {
		if got, err := sampleDistinctDrawings(t, text); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func TestErrorsNameTheInvalidLine(t *testing.T) {
	after := raw + "\n\n"
	for text, expected := range map[string]string{
		"\n":                                     "kite.ndjson: the file has no drawings",
		"[" + raw + "]":                          "kite.ndjson:1: expected an object",
		after + raw[:30]:                         "kite.ndjson:3: not one JSON object",
		after + `{"word":"kite"}`:                "kite.ndjson:3: expected an object",
		after + `{"drawing":[[[1,2],[3]]]}`:      "kite.ndjson:3: stroke 1 does not",
		after + `{"drawing":[[[1],[1]],[]]}`:     "kite.ndjson:3: stroke 2 does not",
		after + `{"drawing":[[[1,null],[3,4]]]}`: "kite.ndjson:3: point 2 of stroke 1",
		after + `{"drawing":[[[1e300],[3]]]}`:    "kite.ndjson:3: point 1 of stroke 1",
	} {
		if _, err := sampleDistinctDrawings(t, text); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q gives %v, expected %q", text, err, expected)
		}
	}
}

func TestPaintRespectsPaletteAndSizeLimit(t *testing.T) {
	fixed := func(d Drawing) Source { return func(*rand.Rand) (Drawing, error) { return d, nil } }
	for name, source := range map[string]Source{
		"generated": Generate,
		"dot":       fixed(Drawing{{{5, 5}}}),
		"line":      fixed(Drawing{{{-900, 40}, {3000, 40}}}),
	} {
		r := rand.New(rand.NewPCG(3, 4))
		backgrounds := map[uint8]bool{}
		for range 10 {
			p, err := Paint(source, r)
			if err != nil {
				t.Fatal(err)
			}
			used := palettes[1-p.Pix[0]/255]
			strokePixels := 0
			backgrounds[used.background] = true
			for pixel := range slices.Chunk(p.Pix, 3) {
				if slices.Contains(used.strokeColors, color.RGBA{pixel[0], pixel[1], pixel[2], 255}) {
					strokePixels++
				} else if [3]uint8(pixel) != [3]uint8{used.background, used.background, used.background} {
					t.Fatalf("%s: %v is not in the palette", name, pixel)
				}
			}
			if strokePixels == 0 || strokePixels > p.Width*p.Height/2 || max(p.Width, p.Height) > 2*maxExtent*7/5 {
				t.Errorf("%s: %d pixels of %d × %d have a stroke color", name, strokePixels, p.Width, p.Height)
			}
		}
		if len(backgrounds) != 2 {
			t.Errorf("%s: the background never changes", name)
		}
	}
}
