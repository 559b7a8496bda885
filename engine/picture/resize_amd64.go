package picture

import "golang.org/x/sys/cpu"

// convolveRowSIMD computes a prefix of convolveRow's result, and returns its length.
func convolveRowSIMD(dst, src []uint8, windows []window, shift uint) (pixels int) {
	pixels = len(windows) - 1 // the kernel stores 4 bytes per pixel
	if !cpu.X86.HasAVX2 || pixels < 1 {
		return 0
	}
	convolveRowAVX2(dst, src, windows[:pixels], shift)
	return pixels
}

// convolveColumnsSIMD computes a prefix of convolveColumns's result, and returns its length.
func convolveColumnsSIMD(dst, src []uint8, stride int, weights []int16, shift uint) (bytes int) {
	bytes = len(dst) &^ 15
	if !cpu.X86.HasAVX2 || bytes == 0 {
		return 0
	}
	convolveColumnsAVX2(dst[:bytes], src, stride, weights, shift)
	return bytes
}

//go:noescape
func convolveRowAVX2(dst, src []uint8, windows []window, shift uint)

//go:noescape
func convolveColumnsAVX2(dst, src []uint8, stride int, weights []int16, shift uint)
