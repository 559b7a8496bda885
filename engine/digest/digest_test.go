package digest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func createFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	requireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func mustHashFiles(t *testing.T, paths ...string) string {
	t.Helper()
	s, err := HashFiles(paths...)
	requireNoError(t, err)
	return s
}

func hashText(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestHashDependsOnlyOnContentAndOrder(t *testing.T) {
	hashPair := func(a, b string) string { return mustHashFiles(t, createFile(t, "a", a), createFile(t, "b", b)) }
	if s := hashPair("ab", "c"); s != hashPair("ab", "c") || s == hashPair("a", "bc") || s == hashPair("c", "ab") {
		t.Error("expected the hash to depend only on the contents and their order")
	}
	if got := mustHashFiles(t, createFile(t, "a", "abc")); got != hashText("abc") {
		t.Errorf("got %s, expected the file's SHA-256", got)
	}
	if _, err := HashFiles(t.TempDir()); err == nil {
		t.Error("got no error, expected one for a directory")
	}
}

func TestHubBlobIsNotRead(t *testing.T) {
	name := hashText("not the content")
	link := filepath.Join(t.TempDir(), "model.safetensors")
	requireNoError(t, os.Symlink(createFile(t, "models--a--b/blobs/"+name, strings.Repeat("x", minCachedSize)), link))
	if got := mustHashFiles(t, link); got != name {
		t.Errorf("got %s, expected the blob's name", got)
	}
}

func TestCachedHashIsReusedUntilFileChanges(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	defer func(old time.Duration) { timestampResolution = old }(timestampResolution)
	text := strings.Repeat("x", minCachedSize)
	path, err := resolvePath(createFile(t, "large", text))
	requireNoError(t, err)
	cachePath, err := getCachePath(path)
	requireNoError(t, err)

	timestampResolution = time.Hour
	mustHashFiles(t, path)
	if _, err := os.Stat(cachePath); err == nil {
		t.Error("got a cache entry, expected none within the timestamp resolution of a write")
	}

	timestampResolution = 0
	mustHashFiles(t, path)
	stored, err := os.ReadFile(cachePath)
	requireNoError(t, err)
	fakeHash := hashText("fake")
	requireNoError(t, os.WriteFile(cachePath, []byte(strings.Replace(string(stored), hashText(text), fakeHash, 1)), 0o600))
	if mustHashFiles(t, path) != fakeHash {
		t.Error("an unchanged file was read again")
	}

	info, err := os.Stat(path)
	requireNoError(t, err)
	time.Sleep(20 * time.Millisecond) // a tick of the kernel's clock
	text = "y" + text[1:]
	requireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	requireNoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
	if mustHashFiles(t, path) != hashText(text) {
		t.Error("got the stale hash after an edit that kept size and mtime")
	}
}
