package picture

import (
	"bytes"

	"github.com/bep/imagemeta"
)

var exifFormats = map[string]imagemeta.ImageFormat{
	"jpeg": imagemeta.JPEG,
	"png":  imagemeta.PNG,
	"tiff": imagemeta.TIFF,
	"webp": imagemeta.WebP,
}

// readOrientation returns a file's EXIF orientation, or 0 if it has none.
func readOrientation(data []byte, format string) (value uint16) {
	container, ok := exifFormats[format]
	if !ok {
		return 0
	}
	// Corrupt metadata is ignored, since the pixels may still be valid.
	_, _ = imagemeta.Decode(imagemeta.Options{
		R:           bytes.NewReader(data),
		ImageFormat: container,
		Sources:     imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool {
			return tag.Tag == "Orientation" && tag.Namespace == "IFD0" // IFD1 is the thumbnail
		},
		HandleTag: func(tag imagemeta.TagInfo) error {
			value, _ = tag.Value.(uint16)
			return imagemeta.ErrStopWalking
		},
	})
	return value
}

// applyOrientation applies an EXIF orientation: 2 to 4 mirror the stored axes, and 5 to 8 also swap
// them.
func (p *RGB) applyOrientation(orientation uint16) *RGB {
	if orientation < 2 || orientation > 8 {
		return p
	}
	// The result's pixel (x, y) is at origin + x*xStride + y*yStride in p.
	origin, xStride, yStride := 0, 3, p.Width*3
	switch orientation {
	case 2, 3, 7, 8:
		origin, xStride = (p.Width-1)*xStride, -xStride
	}
	switch orientation {
	case 3, 4, 6, 7:
		origin, yStride = origin+(p.Height-1)*yStride, -yStride
	}
	out := New(p.Width, p.Height)
	if orientation >= 5 {
		out.Width, out.Height = p.Height, p.Width
		xStride, yStride = yStride, xStride
	}
	const tileWidth = 64 // so that the source rows in p stay in the cache
	forEachBand(out.Height, out.Width, func(top, bottom int) {
		for left := 0; left < out.Width; left += tileWidth {
			for y := top; y < bottom; y++ {
				row := out.row(y)
				for x := left; x < min(left+tileWidth, out.Width); x++ {
					*(*[3]uint8)(row[x*3:]) = [3]uint8(p.Pix[origin+x*xStride+y*yStride:])
				}
			}
		}
	})
	return out
}
