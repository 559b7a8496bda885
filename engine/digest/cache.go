package digest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// timestampResolution is the coarsest timestamp resolution of a file system.
var timestampResolution = 2 * time.Second

// A fileStamp changes whenever a file does. The ctime cannot be set, so it detects an edit that
// restores the mtime.
type fileStamp struct {
	size, mtime, ctime int64
	inode              uint64
}

func readStamp(f *os.File) (fileStamp, error) {
	var s unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &s); err != nil {
		return fileStamp{}, &os.PathError{Op: "stat", Path: f.Name(), Err: err}
	}
	return fileStamp{s.Size, s.Mtim.Nano(), s.Ctim.Nano(), s.Ino}, nil
}

// isStable reports whether any future write would change the stamp.
func (s fileStamp) isStable() bool { return time.Since(time.Unix(0, s.ctime)) >= timestampResolution }

// formatPrefix returns the text that precedes the hash in a cache entry.
func (s fileStamp) formatPrefix() string {
	return fmt.Sprintf("%d %d %d %d ", s.size, s.mtime, s.ctime, s.inode)
}

// getCachePath returns the path of the cache entry for the file at path.
func getCachePath(path string) (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "sketchlab", "digests", fmt.Sprintf("%x", sha256.Sum256([]byte(path)))), err
}

func loadCachedHash(path string, s fileStamp) (sum string, ok bool) {
	cachePath, err := getCachePath(path)
	if err != nil {
		return "", false
	}
	text, _ := os.ReadFile(cachePath)
	sum, ok = strings.CutPrefix(string(text), s.formatPrefix())
	return sum, ok && sha256Hex.MatchString(sum)
}

// storeCachedHash ignores errors: without a cache entry the file is hashed again.
func storeCachedHash(path string, s fileStamp, sum string) {
	if cachePath, err := getCachePath(path); err == nil && os.MkdirAll(filepath.Dir(cachePath), 0o700) == nil {
		_ = renameio.WriteFile(cachePath, []byte(s.formatPrefix()+sum), 0o600)
	}
}
