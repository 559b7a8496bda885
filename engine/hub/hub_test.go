package hub

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestModelUsesPythonCacheLayout(t *testing.T) {
	s := startFakeHub(t)
	maps.Copy(s.files, map[string]string{"tokenizer.json": "t", "README.md": "r", "onnx/config.json": "o", "other.safetensors": "x"})
	dir := mustFetch(t, testID)
	s.assertRequests(t, "config.json", "model.safetensors", "tokenizer.json")
	root := filepath.Join(s.cacheDir, "models--lab--tiny")
	if ref, _ := os.ReadFile(filepath.Join(root, "refs/main")); string(ref) != s.commit() || dir != filepath.Join(root, "snapshots", s.commit()) {
		t.Errorf("ref %q, directory %s", ref, dir)
	}
	for name, blob := range map[string]string{"config.json": computeGitHash("{}"), "model.safetensors": computeSHA256(testWeights)} {
		if target, err := os.Readlink(filepath.Join(dir, name)); target != "../../blobs/"+blob {
			t.Errorf("%s links to %q: %v", name, target, err)
		}
	}
	for _, source := range []string{testID, testID + "@refs/pr/1", testID + "@" + s.commit(), dir} {
		if actual := mustFetch(t, source); actual != dir {
			t.Errorf("%s gave %s", source, actual)
		}
	}
	s.assertRequests(t)

	s.files["config.json"] = "{ }"
	if mustFetch(t, testID) == dir {
		t.Error("a new commit was not seen")
	}
	s.assertRequests(t, "config.json")

	requireNoError(t, os.Truncate(s.blobPath(computeSHA256(testWeights)), 5))
	mustFetch(t, testID)
	s.assertRequests(t, "model.safetensors")
}

func TestOnlyIndexedShardsAreFetched(t *testing.T) {
	s := startFakeHub(t)
	s.files = map[string]string{
		"config.json": "{}", "1.safetensors": "1", "2.safetensors": "2", "consolidated.safetensors": "12",
		"model.safetensors.index.json": `{"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}}`,
	}
	_, err := Model(t.Context(), testID, nil)
	requireNoError(t, err)
	s.assertRequests(t, "1.safetensors", "2.safetensors", "config.json", "model.safetensors.index.json")
}

func TestPickledWeightsAreFetchedWithoutSafetensors(t *testing.T) {
	s := startFakeHub(t)
	s.files["pytorch_model.bin"] = "p"
	mustFetch(t, testID)
	s.assertRequests(t, "config.json", "model.safetensors")

	delete(s.files, "model.safetensors")
	_, err := Model(t.Context(), testID, nil)
	requireNoError(t, err)
	s.assertRequests(t, "pytorch_model.bin")

	s.files = map[string]string{
		"config.json": "{}", "1.bin": "1", "training_args.bin": "2", "pytorch_model.bin.index.json": `{"weight_map": {"a": "1.bin"}}`,
	}
	_, err = Model(t.Context(), testID, nil)
	requireNoError(t, err)
	s.assertRequests(t, "1.bin", "pytorch_model.bin.index.json")
}

func TestDiffusersWeightsAreFetched(t *testing.T) {
	s := startFakeHub(t)
	s.files = map[string]string{"config.json": "{}", "diffusion_pytorch_model.safetensors": "1", "sdxl_vae.safetensors": "2"}
	_, err := Model(t.Context(), testID, nil)
	requireNoError(t, err)
	s.assertRequests(t, "config.json", "diffusion_pytorch_model.safetensors")
}

func TestDatasetFetchesOnlyKeptFiles(t *testing.T) {
	s := startFakeHub(t)
	const name = "Logic & Games - 100% #1?/train.parquet"
	s.files = map[string]string{name: "rows", "empty.parquet": "", "README.md": "r"}
	var last [2]int64
	dir, err := Dataset(t.Context(), testID, func(path string) bool { return strings.HasSuffix(path, ".parquet") },
		func(_ string, done, total int64) { last = [2]int64{done, total} })
	requireNoError(t, err)
	s.assertRequests(t, name)
	actual, _ := os.ReadFile(filepath.Join(dir, name))
	if string(actual) != "rows" || !hasSize(filepath.Join(dir, "empty.parquet"), 0) || !strings.Contains(dir, "datasets--lab--tiny") || last != [2]int64{4, 4} {
		t.Errorf("got %q in %s, with progress %v", actual, dir, last)
	}
}

func TestFileNamesCannotLeaveTheCache(t *testing.T) {
	s := startFakeHub(t)
	for _, name := range []string{"../../x", filepath.Join(t.TempDir(), "x"), "a/../b", "."} {
		s.files = map[string]string{name: "x"}
		_, err := Dataset(t.Context(), testID, func(string) bool { return true }, nil)
		if err == nil || !strings.Contains(err.Error(), "outside the cache") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	s.assertRequests(t)
	for route, c := range map[string]struct{ body, expected string }{
		"/revision/": {`{"sha": "../x"}`, "no valid commit hash"},
		"/tree/":     {`[{"type": "file", "path": "config.json", "oid": "../x"}, {"type": "file", "path": "model.safetensors"}]`, "returned no hash"},
	} {
		s.setInterceptor(func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, route) {
				return false
			}
			_, _ = io.WriteString(w, c.body)
			return true
		})
		assertFetchFails(t, testID, c.expected)
	}
}

func TestCachedCopyIsUsedWhenHubIsUnreachable(t *testing.T) {
	s := startFakeHub(t)
	t.Setenv("HF_HUB_OFFLINE", "yes")
	assertFetchFails(t, testID, "HF_HUB_OFFLINE is set")
	t.Setenv("HF_HUB_OFFLINE", "0")
	dir := mustFetch(t, testID)

	s.files["model.safetensors"] = "newer"
	s.interceptWeights(maxAttempts, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	mustFetch(t, testID) // the update fails half way

	s.setInterceptor(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
	requireNoError(t, os.RemoveAll(filepath.Join(dir, "../../trees"))) // as older clients leave it
	mustFetch(t, testID)
	assertFetchFails(t, "lab/other", "the connection to")

	t.Setenv("HF_HUB_OFFLINE", "1")
	s.setInterceptor(func(http.ResponseWriter, *http.Request) bool {
		t.Error("a request was made offline")
		return false
	})
	mustFetch(t, testID)
	requireNoError(t, os.Remove(s.blobPath(computeSHA256(testWeights))))
	assertFetchFails(t, testID, "the cached copy is incomplete")
}

func TestTokenGoesOnlyToTheEndpoint(t *testing.T) {
	s := startFakeHub(t)
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the token followed a redirect")
		}
		if r.URL.Query().Get("signature") != "right" {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, testWeights)
	}))
	defer storage.Close()
	signature := "secret"
	s.setInterceptor(func(w http.ResponseWriter, r *http.Request) bool {
		switch token := r.Header.Get("Authorization"); {
		case token != "Bearer secret-saved":
			http.Error(w, token, http.StatusUnauthorized)
		case isLFSFile(r.URL.Path):
			http.Redirect(w, r, storage.URL+"?signature="+signature, http.StatusFound)
		default:
			return false
		}
		return true
	})
	requireNoError(t, os.WriteFile(filepath.Join(os.Getenv("HF_HOME"), "token"), []byte("secret-saved\n"), 0o600))
	messages := assertFetchFails(t, testID, "the connection to")
	t.Setenv("HF_TOKEN", "secret-wrong")
	messages += assertFetchFails(t, testID, "set HF_TOKEN")
	if strings.Contains(messages, "secret") {
		t.Errorf("a secret shows in %q", messages)
	}
	t.Setenv("HF_TOKEN", "secret-saved")
	signature = "right"
	mustFetch(t, testID)
}

func TestConcurrentFetchesDownloadOnce(t *testing.T) {
	s := startFakeHub(t)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			if _, err := Model(t.Context(), testID, nil); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	s.assertRequests(t, "config.json", "model.safetensors")
}

func TestModelRejectsInvalidSources(t *testing.T) {
	s := startFakeHub(t)
	for _, source := range []string{"", "tiny", "./lab/tiny", "/lab/tiny", "a/b/c", "a--b/c", "lab/my model"} {
		assertFetchFails(t, source, "no such directory, and not a Hub ID")
	}
	assertFetchFails(t, "hub.go", "is a file")
	assertFetchFails(t, testID+"@../x", "not a branch")
	assertFetchFails(t, testID+"@v9", `no revision "v9"`)
	assertFetchFails(t, "lab/other", "neither a directory nor a model")
	s.files = map[string]string{"config.json": "{}", "tf_model.h5": "t"}
	assertFetchFails(t, testID, "no weights")
	s.files = map[string]string{"config.json": "{}", "model.safetensors": testWeights, "adapter_config.json": "{}"}
	assertFetchFails(t, testID, "PEFT adapter")
	t.Setenv("HF_ENDPOINT", "mirror")
	assertFetchFails(t, testID, "HF_ENDPOINT")
}

func TestCacheDirFollowsVariablePrecedence(t *testing.T) {
	startFakeHub(t)
	t.Setenv("HOME", "/home/a")
	t.Setenv("HF_HOME", "")
	for _, c := range []struct{ variable, value, expected string }{ // in ascending precedence
		{"XDG_CACHE_HOME", "", "/home/a/.cache/huggingface/hub"},
		{"XDG_CACHE_HOME", "/xdg", "/xdg/huggingface/hub"},
		{"HF_HOME", "~/hf", "/home/a/hf/hub"},
		{"HF_HUB_CACHE", "/cache", "/cache"},
	} {
		t.Setenv(c.variable, c.value)
		if s, err := readSettings(); err != nil || s.cacheDir != c.expected {
			t.Errorf("%s=%s: got %q, %v", c.variable, c.value, s.cacheDir, err)
		}
	}
}
