// Package units formats quantities for messages.
package units

import (
	"fmt"
	"math"
)

// FormatCount returns n followed by noun, in the plural unless n is 1.
func FormatCount(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// FormatBytes returns a size in MB, rounded up, or in GB.
func FormatBytes(bytes float64) string {
	if bytes < 1e9 {
		return fmt.Sprintf("%.0f MB", math.Ceil(bytes/1e6))
	}
	return fmt.Sprintf("%.1f GB", bytes/1e9)
}
