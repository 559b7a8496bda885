// Package files holds predicates on paths. Each is false if a path cannot be examined.
package files

import (
	"os"
	"time"
)

// Exists reports whether path names a file or a directory.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// IsOlder reports whether path was last modified before t.
func IsOlder(path string, t time.Time) bool {
	info, err := os.Stat(path)
	return err == nil && info.ModTime().Before(t)
}

// AreSame reports whether two paths name the same file.
func AreSame(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
