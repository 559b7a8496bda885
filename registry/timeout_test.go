package registry

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func newShortTimeoutRegistry(t *testing.T) (*Registry, *testLog) {
	t.Parallel()
	r, log := newRegistry(t)
	r.timeouts.Idle = 500 * time.Millisecond
	return r, log
}

func TestDeadlockTriggersIdleTimeout(t *testing.T) {
	r, _ := newShortTimeoutRegistry(t)
	_, err := must(r.StartEncoder(t.Context(), newFakeSpec("deadlock"))).Encode(newImages(1))
	expectError(t, err, "encoder fake: failed after 3 attempts: call timed out (no response, output or CPU use for 500ms", `last output: "locking"`)
}

func TestSuspendedPluginIsRestarted(t *testing.T) {
	r, log := newShortTimeoutRegistry(t)
	e := must(r.StartEncoder(t.Context(), newFakeSpec("")))
	pid := e.session.Process().Pid
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	must(syscall.Wait4(pid, nil, syscall.WUNTRACED, nil)) // its threads stop one by one
	if f := must(e.Encode(newImages(3)))[2]; f.Tokens.Data[0] != 2 || !strings.Contains(log.String(), "restarting: call timed out") {
		t.Errorf("got summary %v and log %q, expected image 2 and a restart", f.Summary, log)
	}
}

func TestBusyCallDoesNotTimeOut(t *testing.T) {
	r, log := newShortTimeoutRegistry(t)
	if _, err := must(r.StartEncoder(t.Context(), newFakeSpec("busy"))).Encode(newImages(1)); err != nil || log.String() != "" {
		t.Errorf("got error %v and log %q, expected neither", err, log)
	}
}

func TestExplicitTimeoutDisablesIdleTimeout(t *testing.T) {
	r, log := newShortTimeoutRegistry(t)
	spec := newFakeSpec("waiting")
	spec.Timeout = time.Hour
	if _, err := must(r.StartEncoder(t.Context(), spec)).Encode(newImages(1)); err != nil || log.String() != "" {
		t.Errorf("got error %v and log %q, expected neither", err, log)
	}
}

func TestTimeoutInterruptsLivelock(t *testing.T) {
	r, _ := newShortTimeoutRegistry(t)
	spec := newFakeSpec("hang", "file", filepath.Join(t.TempDir(), "lock"))
	spec.Timeout = time.Second
	_, err := must(r.StartEncoder(t.Context(), spec)).Encode(newImages(1))
	expectError(t, err, "call timed out (no response within 1s; raise the plugin's timeout")
}
