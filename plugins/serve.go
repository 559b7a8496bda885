package plugins

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"

	"sketchlab/plugins/wire"
)

// Serve handles the host's calls, one at a time, and exits when the host does. The plugin's
// output goes to the host's log, and a panic in one of its methods becomes that call's error.
func Serve(p Plugin) {
	if os.Getenv(wire.Handshake.MagicCookieKey) != wire.Handshake.MagicCookieValue {
		fmt.Fprintf(os.Stderr, "%s %s is a plugin: name it in an experiment file, and sketchlab will start it\n", p.Kind, p.Name)
		os.Exit(1)
	}
	// A write to the pipe of an exited host must not terminate the process before cleanup.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	dir := os.Getenv(plugin.EnvUnixSocketDir)
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	go exitWithHost(dir, terminated)

	if p.Serial {
		runtime.GOMAXPROCS(1)
	}
	// Most plugins have a small live heap, so the garbage collector would run every few calls.
	// Ballast makes collections rarer, and is never touched, so it uses no physical memory.
	ballast := make([]byte, 16<<20)
	defer runtime.KeepAlive(ballast)

	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: wire.Handshake,
		Plugins:         plugin.PluginSet{wire.ServiceName: wire.Binding{Impl: &server{plugin: p, log: os.Stderr, dir: dir}}},
		GRPCServer:      wire.NewServer,
		Logger:          hclog.New(&hclog.LoggerOptions{Level: hclog.Error, DisableTime: true}),
	})
}

// exitWithHost waits for the host pipe to close or for SIGTERM, and exits. It removes the
// socket directory, which a killed host cannot.
func exitWithHost(dir string, terminated <-chan os.Signal) {
	closed := make(chan error)
	go func() {
		_, err := io.Copy(io.Discard, os.NewFile(wire.HostPipeDescriptor, "the host's pipe"))
		closed <- err
	}()
	status := 0
	select {
	case <-terminated:
		status = 128 + int(syscall.SIGTERM) // as a shell reports it
	case err := <-closed:
		if err != nil {
			fmt.Fprintf(os.Stderr, "%v: a wrapper must pass on file descriptor %d\n", err, wire.HostPipeDescriptor)
			status = 1
		}
	}
	entries, _ := os.ReadDir(dir) // the host has exited, so errors cannot be reported
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), wire.FilePrefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	_ = os.Remove(dir)
	os.Exit(status)
}
