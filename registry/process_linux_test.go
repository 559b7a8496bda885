package registry

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func TestProgramWithoutHandshakeExitsWhenHostIsKilled(t *testing.T) {
	host := exec.Command(testExecutable, "start", "echo $$; exec sleep 600")
	host.Env = append(os.Environ(), "TMPDIR="+t.TempDir()) // nobody removes this socket's directory
	stdout := must(host.StdoutPipe())
	if err := host.Start(); err != nil {
		t.Fatal(err)
	}
	pid := strings.TrimSpace(strings.TrimPrefix(must(bufio.NewReader(stdout).ReadString('\n')), "loss early: "))
	if err := host.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = host.Wait()
	waitUntil(t, "the program has exited", func() bool {
		command, _ := os.ReadFile(filepath.Join("/proc", pid, "cmdline")) // a zombie's is empty
		return len(command) == 0
	})
}

func TestPluginOutlivesCallingThread(t *testing.T) {
	r, log := newRegistry(t)
	started := make(chan *Encoder)
	var thread string
	go func() {
		runtime.LockOSThread()               // so the thread ends with the goroutine
		if syscall.Gettid() != os.Getpid() { // the first thread never ends
			thread = filepath.Join("/proc", must(os.Readlink("/proc/thread-self")))
		}
		started <- must(r.StartEncoder(t.Context(), newFakeSpec("")))
	}()
	e := <-started
	waitUntil(t, "the thread has ended", func() bool {
		_, err := os.Stat(thread)
		return err != nil
	})
	if _, err := e.Encode(newImages(1)); err != nil || log.String() != "" {
		t.Errorf("got error %v and log %q, expected neither", err, log)
	}
}
