//go:build python

package hub

import (
	"cmp"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// fetchWithPython has huggingface_hub fetch the test model and check the whole cache.
func fetchWithPython(t *testing.T) (dir string) {
	t.Helper()
	const script = `
import sys
import huggingface_hub as hub
print(hub.snapshot_download(sys.argv[1]))
hub.hf_hub_download(sys.argv[1], "model.safetensors")
assert not hub.scan_cache_dir().warnings`
	command := exec.Command(cmp.Or(os.Getenv("SKETCHLAB_PYTHON"), "python3"), "-c", script, testID)
	var log strings.Builder
	command.Stderr = &log
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &log)
	}
	return strings.TrimSpace(string(out))
}

func TestCacheIsSharedWithPython(t *testing.T) {
	goFetch := func(t *testing.T) string { return mustFetch(t, testID) }
	for name, clients := range map[string][2]func(*testing.T) string{
		"Go first":     {goFetch, fetchWithPython},
		"Python first": {fetchWithPython, goFetch},
	} {
		t.Run(name, func(t *testing.T) {
			s := startFakeHub(t)
			dir := clients[0](t)
			s.assertRequests(t, "config.json", "model.safetensors")
			for _, offline := range []string{"1", "0"} {
				t.Setenv("HF_HUB_OFFLINE", offline)
				if actual := clients[1](t); actual != dir {
					t.Errorf("got %s, expected %s", actual, dir)
				}
				s.assertRequests(t)
			}
		})
	}
}
