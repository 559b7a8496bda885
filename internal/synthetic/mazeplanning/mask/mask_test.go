package mask

import (
	"slices"
	"testing"

	"sketchlab/engine/picture"
)

// scripts/golden/masks.py writes the files.
func TestMasksMatchOpenCV(t *testing.T) {
	readMask := func(name string) Mask {
		source, err := picture.Open("testdata/" + name + ".png")
		if err != nil {
			t.Fatal(err)
		}
		return SelectPixels(source, func(r, _, _ uint8) bool { return r > 0 })
	}
	isLarge := func(c Component) bool { return c.Area >= 12 && max(c.Bounds.Dx(), c.Bounds.Dy()) >= 6 }
	m := readMask("mask")
	for name, actual := range map[string]Mask{
		"square-3": m.Dilate(NewSquareKernel(3)), "disc-3": m.Dilate(NewDiscKernel(3)), "disc-5": m.Dilate(NewDiscKernel(5)),
		"blobs-4": m.FilterComponents(FourConnectivity, isLarge), "blobs-8": m.FilterComponents(EightConnectivity, isLarge),
	} {
		if expected := readMask(name); !slices.Equal(actual, expected) {
			t.Errorf("%s: got %d pixels, expected %d", name, actual.Area(), expected.Area())
		}
	}
}
