// Package process runs one plugin process and a gRPC session with it. It logs the process's
// output, detects hangs, and terminates the process with the host.
package process

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// exitTimeout is how long a plugin has to exit before it is killed.
const exitTimeout = time.Second

// A subprocess implements go-plugin's runner.Runner. Unlike the default runner, it terminates
// the program when the host exits, tolerates output before the handshake, and kills the
// program's whole process group.
type subprocess struct {
	ctx    context.Context // cancellation stops the program
	cmd    *exec.Cmd
	output *outputReader
	// hostPipe is the write end of the program's wire.HostPipeDescriptor.
	hostPipe *os.File
	// done closes once the program has exited and its output has been read.
	done     chan struct{}
	stopOnce sync.Once
	// exitedEarly is set by stop if the program had already exited.
	exitedEarly bool
}

func newSubprocess(ctx context.Context, argv []string, log func(line string)) *subprocess {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = newProcessAttributes()
	return &subprocess{ctx: ctx, cmd: cmd, output: newOutputReader(log), done: make(chan struct{})}
}

func (p *subprocess) Start(context.Context) error {
	inherited, hostPipe, err := os.Pipe()
	if err != nil {
		return err
	}
	defer inherited.Close()
	p.hostPipe = hostPipe
	outputPipe, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdout.Close()
	p.cmd.Stdout, p.cmd.Stderr = stdout, stdout
	p.cmd.ExtraFiles = []*os.File{inherited}
	started := make(chan error)
	go func() {
		// Linux sends Pdeathsig when the thread that started the program exits, so that thread
		// stays locked to this goroutine for the program's lifetime.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer outputPipe.Close()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			p.readUntilExit(outputPipe)
		}
	}()
	return <-started
}

// readUntilExit logs the program's output until it has exited, then closes p.done.
func (p *subprocess) readUntilExit(outputPipe *os.File) {
	defer context.AfterFunc(p.ctx, p.stop)()
	var reading sync.WaitGroup
	reading.Go(func() { p.output.readLines(outputPipe) })
	_ = p.cmd.Wait() // the exit status is in cmd.ProcessState
	p.killGroup()
	_ = outputPipe.SetReadDeadline(time.Now().Add(exitTimeout)) // in case a daemon holds the pipe
	reading.Wait()
	close(p.done)
	p.output.handshake.Close() // after done, so that go-plugin's failure finds it closed
}

func (p *subprocess) killGroup() { _ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }

// waitForExit waits up to exitTimeout and reports whether the program has exited.
func (p *subprocess) waitForExit() bool {
	select {
	case <-p.done:
		return true
	case <-time.After(exitTimeout):
		return false
	}
}

// stop closes the host pipe, and kills the program unless it exits within exitTimeout.
func (p *subprocess) stop() {
	p.stopOnce.Do(func() {
		select {
		case <-p.done:
			p.exitedEarly = true
		default:
		}
		p.hostPipe.Close()
		if p.cmd.Process != nil && !p.waitForExit() {
			p.killGroup()
			<-p.done
		}
	})
}

func (p *subprocess) Kill(context.Context) error {
	p.stop()
	return nil
}

func (p *subprocess) Wait(context.Context) error {
	<-p.done
	return nil
}

func (p *subprocess) Name() string                    { return p.cmd.Path }
func (p *subprocess) ID() string                      { return p.cmd.Path }
func (p *subprocess) Diagnose(context.Context) string { return "" }
func (p *subprocess) Stdout() io.ReadCloser           { return p.output.handshakeReader }
func (p *subprocess) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }

// PluginToHost rejects a network other than unix, to which other users could connect.
func (p *subprocess) PluginToHost(network, address string) (string, string, error) {
	if network != "unix" {
		return "", "", fmt.Errorf("plugin listens on network %s, expected a Unix socket", network)
	}
	return network, address, nil
}

func (p *subprocess) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
