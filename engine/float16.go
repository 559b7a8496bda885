package engine

import "math"

// Upcast returns the value of one BF16 or F16 element.
func (t DType) Upcast(bits uint16) float32 {
	if t == BF16 {
		return math.Float32frombits(uint32(bits) << 16)
	}
	sign, magnitude := uint32(bits&0x8000)<<16, uint32(bits&0x7fff)<<13
	if bits&0x7c00 == 0x7c00 { // infinity or NaN
		return math.Float32frombits(sign | 0x7f800000 | magnitude)
	}
	// Multiplying by 2¹¹² changes the exponent bias from 15 to 127, subnormals included.
	return math.Float32frombits(sign|magnitude) * 0x1p112
}

// Downcast returns the BF16 or F16 element nearest to x. Ties round to even.
func (t DType) Downcast(x float32) uint16 {
	bits := math.Float32bits(x)
	switch {
	case math.IsNaN(float64(x)):
		return 0x7fff
	case t == BF16:
		return uint16((bits + 0x7fff + bits>>16&1) >> 16)
	}
	// Count ULPs: one is 2^(e-10) from 2^e on, and subnormals use the minimum exponent, -14. A carry
	// propagates into the exponent and saturates at infinity.
	magnitude := min(math.Abs(float64(x)), 0x1p16)
	e := math.Ilogb(max(magnitude, 0x1p-14))
	return uint16(bits>>16&0x8000) | uint16((e+14)<<10+int(math.RoundToEven(math.Ldexp(magnitude, 10-e))))
}
