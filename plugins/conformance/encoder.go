package conformance

import (
	"fmt"
	"slices"

	"sketchlab/engine/picture"
	"sketchlab/registry"
)

type encoderTester struct{ client *registry.Encoder }

// newTestImages returns a square, a wide and a tall pattern, and two blank images.
func newTestImages() []*picture.RGB {
	images := []*picture.RGB{picture.New(224, 224), picture.New(200, 75), picture.New(45, 130), picture.New(64, 64), picture.New(64, 64)}
	for n, p := range images[:3] {
		for i := range p.Pix {
			x, y, channel := i/3%p.Width, i/3/p.Width, i%3
			p.Pix[i] = uint8((n + channel + 1) * (x ^ y))
		}
	}
	for i := range images[3].Pix {
		images[3].Pix[i], images[4].Pix[i] = 255, 0
	}
	return images
}

func (e encoderTester) collectOutputs(batched bool) (outputs []output, err error) {
	features, err := mapInputs(batched, newTestImages(), e.client.Encode)
	for i, f := range features {
		outputs = append(outputs, output{
			fmt.Sprintf("the features of image %d", i), fmt.Sprintf("a %d×%d grid", f.Grid.Rows, f.Grid.Cols),
			slices.Concat(f.Tokens.Data, f.Summary),
		})
	}
	return outputs, err
}

func (e encoderTester) listChecks() []check {
	batch := slices.Repeat(newTestImages()[:1], 8)
	return []check{newThroughputCheck("images of 224×224", func() (int, error) {
		_, err := e.client.Encode(batch)
		return len(batch), err
	})}
}
