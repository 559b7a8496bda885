package main

import (
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"

	"sketchlab/engine/picture"
)

// generatePhoto returns an image with smooth colors, finer shading and grain, which
// compresses about as a photograph does.
func generatePhoto(width, height int) *image.RGBA {
	random := rand.New(rand.NewPCG(uint64(width), uint64(height)))
	noise := func(grain int) []uint8 {
		p := picture.New(width/grain+1, height/grain+1)
		for i := range p.Pix {
			p.Pix[i] = uint8(random.Uint32())
		}
		return p.Resize(width, height, picture.Bicubic).Pix
	}
	colors, shades, m := noise(100), noise(6), image.NewRGBA(image.Rect(0, 0, width, height))
	for i := range width * height {
		shade := shades[3*i]/4 + uint8(random.Uint32()%8)
		m.Pix[4*i], m.Pix[4*i+1], m.Pix[4*i+2], m.Pix[4*i+3] = colors[3*i]/2+shade, colors[3*i+1]/2+shade, colors[3*i+2]/2+shade, 255
	}
	return m
}

func newJPEGWriter(width, height int) func(io.Writer) error {
	return func(w io.Writer) error {
		return jpeg.Encode(w, generatePhoto(width, height), &jpeg.Options{Quality: 90})
	}
}

func newPNGWriter(width, height int) func(io.Writer) error {
	return func(w io.Writer) error {
		return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, generatePhoto(width, height))
	}
}

func (b harness) listImageJobs() (jobs []job) {
	for _, c := range []struct {
		name, file    string
		write         func(io.Writer) error
		tolerance     uint8 // JPEG decoders round differently
		width, height int
	}{
		{"a PNG of 301 × 203", "small.png", newPNGWriter(301, 203), 0, 384, 384},
		{"a 12-megapixel JPEG", "photo.jpg", newJPEGWriter(4032, 3024), 3, 2296, 1708},
		{"an 8K PNG", "8k.png", newPNGWriter(7680, 4320), 0, 896, 896},
	} {
		var p, resized *picture.RGB
		write := b.writeFileOnce(c.file, c.write)
		open := func() (err error) {
			p, err = picture.Open(b.path(c.file))
			return err
		}
		// Both implementations resize the same pixels.
		raw := b.writeFileOnce(c.file+".ppm", func(w io.Writer) error {
			_, err := fmt.Fprintf(w, "P6 %d %d 255\n%s", p.Width, p.Height, p.Pix)
			return err
		})
		jobs = append(jobs, job{
			name: "image: decode " + c.name, prepare: write, run: open,
			baseline: []string{"decode_image", b.path(c.file)}, result: func() ([]byte, error) { return p.Pix, nil }, tolerance: c.tolerance,
		}, job{
			name: fmt.Sprintf("image: resize it to %d × %d", c.width, c.height), prepare: chainSteps(write, open, raw),
			run:      func() error { resized = p.Resize(c.width, c.height, picture.Bicubic); return nil },
			baseline: []string{"resize_image", b.path(c.file + ".ppm"), fmt.Sprint(c.width), fmt.Sprint(c.height)}, result: func() ([]byte, error) { return resized.Pix, nil },
		})
	}
	return jobs
}
