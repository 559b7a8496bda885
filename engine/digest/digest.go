// Package digest identifies files by their content, without reading a large file twice.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"sketchlab/engine/parallel"
)

// Files below this size are always hashed, which takes a few milliseconds.
const minCachedSize = 8 << 20

var (
	sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)
	hubBlob   = regexp.MustCompile(`/(?:models|datasets)--[^/]+/blobs/([0-9a-f]{64})$`)
)

// HashFiles returns a hexadecimal hash of the files' contents, in the order given. Their paths do
// not affect it. For one file it is the file's SHA-256.
func HashFiles(paths ...string) (string, error) {
	sums := make([]string, len(paths))
	err := parallel.ForEach(len(paths), func(i int) (err error) {
		sums[i], err = hashFile(paths[i])
		return err
	})
	if err != nil {
		return "", err
	}
	if len(sums) == 1 {
		return sums[0], nil
	}
	return hashReader(strings.NewReader(strings.Join(sums, "\n")))
}

func hashFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	stamp, err := readStamp(f)
	if err != nil {
		return "", err
	}
	if stamp.size < minCachedSize {
		return hashReader(f)
	}
	if path, err = resolvePath(path); err != nil {
		return "", err
	}
	// The Hub cache names a large file by its SHA-256.
	if m := hubBlob.FindStringSubmatch(path); m != nil {
		return m[1], nil
	}
	if sum, ok := loadCachedHash(path, stamp); ok {
		return sum, nil
	}
	isStable := stamp.isStable()
	sum, err := hashReader(f)
	if err == nil && isStable {
		storeCachedHash(path, stamp, sum)
	}
	return sum, err
}

// resolvePath returns the absolute path, with symlinks resolved, of a file.
func resolvePath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func hashReader(r io.Reader) (string, error) {
	h := sha256.New()
	if _, err := io.Copy(h, r); err != nil {
		return "", err
	}
	return hex.EncodeToString(h.Sum(nil)), nil
}
