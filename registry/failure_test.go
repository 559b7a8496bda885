package registry

import (
	"bufio"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"sketchlab/plugins"
)

func TestOutputIsLogged(t *testing.T) {
	r, log := newRegistry(t)
	spec := newFakeSpec("print")
	spec.Command = []string{"sh", "-c", `echo early; printf unfinished; "$0" serve encoder/fake`, testExecutable}
	e := must(r.StartEncoder(t.Context(), spec))
	must(e.Encode(newImages(1)))
	e.Close()
	expected := "encoder fake: early\nencoder fake: unfinished\nencoder fake: to stdout\nencoder fake: to stderr\n"
	if log.String() != expected {
		t.Errorf("log is %q, expected %q", log, expected)
	}
}

func TestPanicIsAnError(t *testing.T) {
	r, log := newRegistry(t)
	e := must(r.StartEncoder(t.Context(), newFakeSpec("panic")))
	for range 2 {
		_, err := e.Encode(newImages(1))
		expectError(t, err, "encoder fake: panic at main_test.go:", "index out of range")
	}
	if log.String() != "" {
		t.Errorf("got log %q, expected none: a panic must not restart the process", log)
	}
}

func TestCallIsRetriedAfterProcessExit(t *testing.T) {
	r, log := newRegistry(t)
	e := must(r.StartEncoder(t.Context(), newFakeSpec("killed once", "file", filepath.Join(t.TempDir(), "died"), "feature_size", 5)))
	if f := must(e.Encode(newImages(3)))[2]; f.Tokens.Data[0] != 2 || f.Tokens.Cols != 5 {
		t.Errorf("got %v, expected the features of image 2 with 5 columns", f)
	}
	if expected := "encoder fake: restarting: process exited (signal: killed)\n"; log.String() != expected {
		t.Errorf("log is %q, expected %q", log, expected)
	}
}

func TestRestartRejectsChangedWeights(t *testing.T) {
	r, _ := newRegistry(t)
	dir := t.TempDir()
	e := must(r.StartEncoder(t.Context(), newFakeSpec("killed once", "file", filepath.Join(dir, "died"), "source", writeExecutable(t, dir, "weights", "old"))))
	writeExecutable(t, dir, "weights", "new")
	for range 2 {
		_, err := e.Encode(newImages(1))
		expectError(t, err, "encoder fake", "have changed")
	}
}

func TestRestartsAreBounded(t *testing.T) {
	t.Setenv("GOTRACEBACK", "")
	r, log := newRegistry(t)
	_, err := must(r.StartEncoder(t.Context(), newFakeSpec("crash"))).Encode(newImages(1))
	expected := `encoder fake: failed after 3 attempts: process exited (exit status 2); last output: "about to crash" "panic: in the background"`
	if err == nil || err.Error() != expected {
		t.Errorf("error is %v, expected %s", err, expected)
	}
	if strings.Count(log.String(), "fake: about to crash") != maxAttempts || !strings.Contains(log.String(), "goroutine") {
		t.Errorf("expected %d crashes and their stacks in the log:\n%s", maxAttempts, log)
	}
}

func TestStartRejectsInvalidPrograms(t *testing.T) {
	sh := func(script string) []string { return []string{"sh", "-c", script} }
	dir := t.TempDir()
	for name, test := range map[string]struct {
		command  []string
		expected string
	}{
		"missing":       {[]string{"./nowhere"}, `cannot run "./nowhere"`},
		"directory":     {[]string{dir}, "is a directory"},
		"not a program": {[]string{writeExecutable(t, dir, "notes", "text")}, "cannot start"},
		"not a plugin":  {sh("echo hello"), `is not a plugin or could not start: process exited (exit status 0) before the handshake; last output: "hello"`},
		"reads stdin":   {[]string{"cat"}, "is not a plugin"},
		"traceback":     {sh(`printf 'Traceback (most recent call last):\n  File "a.py"\nImportError: torch\n' >&2; exit 1`), `(exit status 1) before the handshake; last output: "ImportError: torch"`},
		"version":       {sh("echo '1|2|unix|none|grpc'"), "handshake failed: incompatible API version"},
		"network":       {sh("echo '1|1|tcp|none|grpc'"), "expected a Unix socket"},
		"no socket":     {sh(`echo "1|1|unix|$PLUGIN_UNIX_SOCKET_DIR/none|grpc"`), "handshake failed"},
		"other kind":    {[]string{testExecutable, "serve", "loss/mse"}, `kind is "loss", expected "encoder"`},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := newRegistry(t)
			_, err := r.StartEncoder(t.Context(), Spec{Name: "mine", Command: test.command})
			expectError(t, err, "encoder mine: ", test.expected)
		})
	}

	r, _ := newRegistry(t)
	_, err := r.StartEncoder(t.Context(), newFakeSpec("no methods"))
	expectError(t, err, "New returned int")
}

func TestHandshakeTimesOut(t *testing.T) {
	t.Parallel()
	r, _ := newRegistry(t)
	r.startTimeout = 50 * time.Millisecond
	_, err := r.StartLoss(t.Context(), Spec{Command: []string{"sleep", "1000"}})
	expectError(t, err, `loss "sleep 1000"`, "no handshake within 50ms")
}

func TestContextCancelsAStart(t *testing.T) {
	t.Parallel()
	r, _ := newRegistry(t)
	r.startTimeout = time.Hour
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := r.StartLoss(ctx, Spec{Command: []string{"sleep", "10000"}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got error %v, expected the context's error", err)
	}
}

// hasPluginExited reports whether a hanging plugin has released lock and removed its socket
// directory, which it printed in line.
func hasPluginExited(lock, line string) bool {
	f := must(os.Open(lock))
	defer f.Close()
	_, err := os.Stat(parseSocketDir(line))
	return errors.Is(err, fs.ErrNotExist) && syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil
}

func parseSocketDir(line string) string {
	return strings.TrimSpace(strings.TrimPrefix(line, "encoder fake: "))
}

func TestContextCancelsACall(t *testing.T) {
	r, log := newRegistry(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	lock := filepath.Join(t.TempDir(), "lock")
	e := must(r.StartEncoder(ctx, newFakeSpec("hang", "file", lock)))
	result := make(chan error)
	go func() {
		_, err := e.Encode(newImages(1))
		result <- err
	}()
	waitUntil(t, "the call has begun", func() bool { return log.String() != "" })
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got error %v, expected the context's error", err)
	}
	r.Close()
	if line, _, _ := strings.Cut(log.String(), "\n"); !hasPluginExited(lock, line) {
		t.Error("the plugin outlived Close")
	}
}

func TestCloseKillsSuspendedPlugin(t *testing.T) {
	t.Parallel()
	r, _ := newRegistry(t)
	e := must(r.StartEncoder(t.Context(), newFakeSpec("")))
	process := e.session.Process()
	if err := process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	e.Close()
	if !hasExited(process) {
		t.Error("the plugin outlived Close")
	}
	if _, err := e.Encode(newImages(1)); err == nil {
		t.Error("Encode succeeded after Close, expected an error")
	}
}

func TestPluginExitsWhenHostIsKilled(t *testing.T) {
	lock := filepath.Join(t.TempDir(), "lock")
	host := exec.Command(testExecutable, "host", lock)
	stdout := must(host.StdoutPipe())
	if err := host.Start(); err != nil {
		t.Fatal(err)
	}
	line := must(bufio.NewReader(stdout).ReadString('\n'))
	if stat, err := os.Stat(parseSocketDir(line)); err != nil || stat.Mode().Perm() != 0o700 || hasPluginExited(lock, line) {
		t.Errorf("expected a running plugin in a private directory, got %v, %v", stat, err)
	}
	if err := host.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = host.Wait()
	waitUntil(t, "the plugin has exited", func() bool { return hasPluginExited(lock, line) })
}

func TestStartSucceedsWithLongTempDir(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), strings.Repeat("x", 100)))
	if err := os.Mkdir(os.TempDir(), 0o700); err != nil {
		t.Fatal(err)
	}
	r, _ := newRegistry(t)
	if _, err := r.StartEncoder(t.Context(), newFakeSpec("")); err != nil {
		t.Error(err)
	}
}

func TestOtherUsersCannotConnect(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can become another user")
	}
	defer syscall.Umask(syscall.Umask(0)) // so that only the directory protects the socket
	r, _ := newRegistry(t)
	dir := must(r.StartEncoder(t.Context(), newFakeSpec(""))).session.Dir()
	socket := filepath.Join(dir, must(os.ReadDir(dir))[0].Name())
	for user, expected := range map[string]string{"0": "<nil>", "65534": "connect: permission denied"} {
		if got := string(must(exec.Command(testExecutable, "dial", user, socket).Output())); !strings.HasSuffix(got, expected) {
			t.Errorf("user %s got %q, expected %q", user, got, expected)
		}
	}
}

func TestTerminatedPluginIsRestarted(t *testing.T) {
	r, _ := newRegistry(t)
	d := must(r.StartDecoder(t.Context(), Spec{Name: "trainable"}))
	head := must(d.Parts(setup))[0].Head
	old := d.session
	if err := old.Process().Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	waitUntil(t, "the plugin has exited", func() bool { return hasExited(old.Process()) })
	if _, err := os.Stat(old.Dir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, expected the socket directory to be removed", err)
	}
	// This call needs a file in that directory.
	if _, err := head.Forward(plugins.HeadBatch{Spans: []plugins.HeadSpan{{Steps: 2}}, Hidden: newRampMatrix(2, 3, 4), Context: newRampMatrix(3<<19, 3, 5)}); err != nil {
		t.Error(err)
	}
}
