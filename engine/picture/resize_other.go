//go:build !amd64

package picture

func convolveRowSIMD(_, _ []uint8, _ []window, _ uint) (pixels int) { return 0 }

func convolveColumnsSIMD(_, _ []uint8, _ int, _ []int16, _ uint) (bytes int) { return 0 }
