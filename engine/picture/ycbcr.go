package picture

import "image"

// A colorMatrix holds the BT.601 coefficients, scaled by 2¹⁶.
type colorMatrix struct{ black, luma, redCr, greenCb, greenCr, blueCb int32 }

var (
	fullRange   = colorMatrix{0, 65536, 91881, 22554, 46802, 116130}   // JPEG
	studioRange = colorMatrix{16, 76309, 104597, 25675, 53279, 132201} // lossy WebP
)

// convertYCbCr converts as libjpeg and libwebp do, and so as Pillow does. Package image would
// repeat each chroma sample instead of interpolating, and would read WebP's 16 to 235 as 0 to 255.
func convertYCbCr(m *image.YCbCr, k colorMatrix) *RGB {
	p := New(m.Rect.Dx(), m.Rect.Dy())
	stepX, stepY := getSubsamplingFactors(m.SubsampleRatio)
	columns, rows := computeChromaTaps(p.Width, stepX), computeChromaTaps(p.Height, stepY)
	width := (p.Width + stepX - 1) / stepX
	forEachBand(p.Height, p.Width, func(top, bottom int) {
		// Cb and Cr are packed into a uint32, 16 bits each, so that one addition serves both.
		chromas := make([]uint32, width)
		for y := top; y < bottom; y++ {
			near, far := rows[y].near*m.CStride, rows[y].far*m.CStride
			for i := range chromas {
				chromas[i] = (3*uint32(m.Cb[near+i])+uint32(m.Cb[far+i]))<<16 | (3*uint32(m.Cr[near+i]) + uint32(m.Cr[far+i]))
			}
			k.convertRow(p.row(y), m.Y[y*m.YStride:], chromas, columns)
		}
	})
	return p
}

func (k *colorMatrix) convertRow(row, lumas []uint8, chromas []uint32, columns []chromaTap) {
	lumas = lumas[:len(columns)]
	for x, tap := range columns {
		packed := 3*chromas[tap.near] + chromas[tap.far] + (8<<16 | 8)
		cb, cr := int32(packed>>20)-128, int32(uint16(packed)>>4)-128
		luma := (int32(lumas[x])-k.black)*k.luma + 1<<15
		red, green, blue := (luma+k.redCr*cr)>>16, (luma-k.greenCb*cb-k.greenCr*cr)>>16, (luma+k.blueCb*cb)>>16
		if uint32(red|green|blue) > 255 {
			red, green, blue = int32(saturate(red)), int32(saturate(green)), int32(saturate(blue))
		}
		pixel := row[x*3 : x*3+3 : x*3+3]
		pixel[0], pixel[1], pixel[2] = uint8(red), uint8(green), uint8(blue)
	}
}

// getSubsamplingFactors returns how many pixels share a chroma sample, horizontally and vertically.
func getSubsamplingFactors(ratio image.YCbCrSubsampleRatio) (x, y int) {
	switch ratio {
	case image.YCbCrSubsampleRatio422:
		return 2, 1
	case image.YCbCrSubsampleRatio420:
		return 2, 2
	case image.YCbCrSubsampleRatio440:
		return 1, 2
	case image.YCbCrSubsampleRatio411:
		return 4, 1
	case image.YCbCrSubsampleRatio410:
		return 4, 2
	}
	return 1, 1
}

// A chromaTap holds the indices of the samples that contribute 3/4 and 1/4 of a pixel's chroma.
type chromaTap struct{ near, far int }

func computeChromaTaps(pixels, step int) []chromaTap {
	taps := make([]chromaTap, pixels)
	for i := range taps {
		near := i / step
		taps[i] = chromaTap{near, near}
		if step == 2 {
			taps[i].far = min(max(near-1+2*(i%2), 0), (pixels-1)/2)
		}
	}
	return taps
}

func saturate(v int32) uint8 { return uint8(min(max(v, 0), 255)) }
