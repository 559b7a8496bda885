package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json/v2"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const testID = "lab/tiny"

var testWeights = strings.Repeat("0123456789", 100)

// A fakeHub serves one repository, whose listing has two pages.
type fakeHub struct {
	server   *httptest.Server
	cacheDir string

	mu       sync.Mutex
	files    map[string]string
	requests []string
	// intercept, if set, may handle a request instead of the server, and then returns true.
	intercept func(w http.ResponseWriter, r *http.Request) bool
}

// startFakeHub starts a server, and points the environment at it and an empty cache.
func startFakeHub(t *testing.T) *fakeHub {
	s := &fakeHub{files: map[string]string{"config.json": "{}", "model.safetensors": testWeights}}
	s.server = httptest.NewServer(s)
	home := t.TempDir()
	s.cacheDir = filepath.Join(home, "hub")
	for _, name := range []string{"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_PROFILE", "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT"} {
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	t.Setenv("HF_HOME", home)
	t.Setenv("HF_ENDPOINT", s.server.URL+"/")
	backoff := initialBackoff
	initialBackoff = time.Millisecond
	t.Cleanup(func() {
		s.server.Close()
		initialBackoff = backoff
	})
	return s
}

func (s *fakeHub) commit() string { return computeGitHash(fmt.Sprint(s.files)) }

func computeGitHash(text string) string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(text), text)))
}

func computeSHA256(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func (s *fakeHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, name, isFile := strings.Cut(r.URL.Path, "/resolve/"+s.commit()+"/")
	if isFile && r.Method == http.MethodGet {
		s.requests = append(s.requests, strings.TrimSpace(name+" "+r.Header.Get("Range")))
	}
	route := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/api/models/"), "/api/datasets/")
	switch {
	case s.intercept != nil && s.intercept(w, r):
	case isFile:
		w.Header().Set("X-Repo-Commit", s.commit())
		w.Header().Set("ETag", `"`+computeGitHash(s.files[name])+`"`)
		if isLFSFile(name) {
			w.Header().Set("ETag", `"`+computeSHA256(s.files[name])+`"`)
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(s.files[name]))
	case route == testID+"/revision/main", strings.HasSuffix(r.URL.EscapedPath(), "/revision/refs%2Fpr%2F1"):
		fmt.Fprintf(w, `{"id": %q, "sha": %q}`, testID, s.commit())
	case route == testID+"/tree/"+s.commit():
		s.serveListing(w, r)
	case strings.HasPrefix(route, testID+"/revision/"):
		w.Header().Set("X-Error-Code", "RevisionNotFound")
		fallthrough
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

func isLFSFile(name string) bool { return strings.HasSuffix(name, ".safetensors") }

func (s *fakeHub) serveListing(w http.ResponseWriter, r *http.Request) {
	entries := []map[string]any{{"type": "directory", "path": "onnx", "oid": computeGitHash("")}}
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		text := s.files[name]
		entry := map[string]any{"type": "file", "path": name, "size": len(text), "oid": computeGitHash(text)}
		if isLFSFile(name) {
			entry["oid"], entry["lfs"] = computeGitHash("pointer"), map[string]any{"oid": computeSHA256(text), "size": len(text), "pointerSize": 7}
		}
		entries = append(entries, entry)
	}
	page := entries[2:]
	if !r.URL.Query().Has("cursor") {
		page = entries[:2]
		w.Header().Set("Link", "<"+s.server.URL+r.URL.Path+`?cursor=2>; rel="next"`)
	}
	_ = json.MarshalWrite(w, page)
}

// interceptWeights routes to handle the first n requests for the weights.
func (s *fakeHub) interceptWeights(n int, handle http.HandlerFunc) {
	s.setInterceptor(func(w http.ResponseWriter, r *http.Request) bool {
		if n == 0 || !isLFSFile(r.URL.Path) {
			return false
		}
		n--
		handle(w, r)
		return true
	})
}

// setInterceptor sets the handler that may respond instead of the server.
func (s *fakeHub) setInterceptor(intercept func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// assertRequests checks which files, and which ranges of them, were requested since the last call.
func (s *fakeHub) assertRequests(t *testing.T, expected ...string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.Sort(s.requests)
	if !slices.Equal(s.requests, expected) {
		t.Errorf("requested %q, expected %q", s.requests, expected)
	}
	s.requests = nil
}

func (s *fakeHub) blobPath(hash string) string {
	return filepath.Join(s.cacheDir, "models--lab--tiny", "blobs", hash)
}

// mustFetch fetches a model and checks its weights.
func mustFetch(t *testing.T, source string) string {
	t.Helper()
	dir, err := Model(t.Context(), source, nil)
	requireNoError(t, err)
	if actual, err := os.ReadFile(filepath.Join(dir, "model.safetensors")); string(actual) != testWeights {
		t.Fatalf("the weights are wrong: %d bytes, %v", len(actual), err)
	}
	return dir
}

func assertFetchFails(t *testing.T, source, expected string) string {
	t.Helper()
	_, err := Model(t.Context(), source, nil)
	if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("%s: got %v, expected one line with %q", source, err, expected)
	}
	return err.Error()
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
