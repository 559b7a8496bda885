package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc/status"

	"sketchlab/engine/device"
	"sketchlab/plugins"
	"sketchlab/plugins/wire"
)

// Config specifies reason a plugin process is started and supervised.
type Config struct {
	Command      []string
	Device       device.Device
	Log          func(line string) // receives the process's output
	StartTimeout time.Duration     // for the handshake
	Timeouts     Timeouts          // for each call
}

// A Session is a gRPC stream to one plugin process. It is not safe for concurrent use.
type Session struct {
	ctx      context.Context
	process  *subprocess
	client   *plugin.Client
	stream   wire.Plugin_SessionClient
	dir      string // the socket's directory
	timeouts Timeouts
}

// A DisconnectError reports that the process exited, hung or closed its stream during a call.
// The call may succeed in a new process.
type DisconnectError struct{ reason string }

func (e *DisconnectError) Error() string { return e.reason }

// Start starts a plugin process and completes the handshake. The session ends with ctx.
func Start(ctx context.Context, config Config) (*Session, error) {
	s := &Session{ctx: ctx, timeouts: config.Timeouts, process: newSubprocess(ctx, config.Command, config.Log)}
	s.client = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:  wire.Handshake,
		Plugins:          plugin.PluginSet{wire.ServiceName: wire.Binding{}},
		AllowedProtocols: []plugin.Protocol{plugin.ProtocolGRPC},
		GRPCDialOptions:  wire.DialOptions(),
		UnixSocketConfig: &plugin.UnixSocketConfig{TempDir: chooseSocketParent()},
		Logger:           hclog.NewNullLogger(),
		StartTimeout:     config.StartTimeout,
		// go-plugin diverts a Go plugin's output between the handshake and the first call.
		SyncStdout: lineWriter(config.Log),
		SyncStderr: lineWriter(config.Log),
		RunnerFunc: func(_ hclog.Logger, template *exec.Cmd, dir string) (runner.Runner, error) {
			template.Env = append(template.Env, device.Variable+"="+config.Device.String())
			// Python would otherwise buffer partial lines, which the watchdog counts as
			// activity.
			template.Env = append(template.Env, "PYTHONUNBUFFERED=1")
			s.process.cmd.Env = template.Env
			s.dir = dir
			return s.process, nil
		},
	})
	err := s.openStream()
	if err == nil {
		return s, nil
	}
	s.Close()
	switch process := s.process; {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case process.cmd.Process == nil:
		return nil, fmt.Errorf("cannot start: %w", err)
	case process.output.hasHandshake:
		return nil, fmt.Errorf("handshake failed: %s%s", collapseWhitespace(err.Error()), s.FormatOutputTail())
	case process.exitedEarly:
		return nil, fmt.Errorf("%s is not a plugin or could not start: process exited (%s) before the handshake%s",
			config.Command[0], process.cmd.ProcessState, s.FormatOutputTail())
	default:
		return nil, fmt.Errorf("%s is not a plugin or hangs: no handshake within %s%s", config.Command[0], config.StartTimeout, s.FormatOutputTail())
	}
}

// chooseSocketParent returns the directory in which go-plugin creates the socket directory,
// with mode 0700.
func chooseSocketParent() string {
	const limit = 104 // macOS's maximum socket path length, including the trailing NUL
	if dir := os.TempDir(); len(dir+"/plugin-dir4294967295/plugin4294967295") < limit {
		return dir
	}
	return "/tmp"
}

func (s *Session) openStream() error {
	protocol, err := s.client.Client()
	if err != nil {
		return err
	}
	service, err := protocol.Dispense(wire.ServiceName)
	if err != nil {
		return err
	}
	s.stream, err = service.(wire.PluginClient).Session(s.ctx)
	return err
}

// Dir returns the directory of the socket and of the files shared with the process.
func (s *Session) Dir() string { return s.dir }

// Process returns the plugin's operating system process.
func (s *Session) Process() *os.Process { return s.process.cmd.Process }

// FormatOutputTail formats the last lines of output as the suffix of an error message. It
// must be called after [Session.Close].
func (s *Session) FormatOutputTail() string { return s.process.output.formatTail() }

// Close stops the process and removes its socket.
func (s *Session) Close() {
	s.process.stop() // first, because go-plugin would block on a suspended process
	s.client.Kill()
}

// Call sends request and returns the response. An interrupted call returns a
// [*DisconnectError].
func (s *Session) Call(request *wire.Request) (*wire.Reply, error) {
	timeouts := s.timeouts
	if request.GetConfigure() != nil || request.GetSetup() != nil {
		timeouts.Idle *= 5 // these calls may wait for a download
	}
	stopWatchdog := s.process.startWatchdog(timeouts)
	response, err := s.roundTrip(request)
	if reason := stopWatchdog(); reason != "" {
		return nil, &DisconnectError{"call timed out (" + reason + ")"}
	}
	return response, err
}

func (s *Session) roundTrip(request *wire.Request) (*wire.Reply, error) {
	err := wire.Send(request, s.dir, func(request *wire.Request) error {
		_ = s.stream.Send(request) // a failure ends the stream, and Recv gives its cause
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) { // the plugin removed its directory as it exited
		return nil, s.wrapStreamError(err)
	} else if err != nil {
		return nil, err
	}
	response, err := s.receive()
	for encoded := response.GetEncoded(); encoded.GetMore(); {
		next, err := s.receive()
		if err != nil {
			return nil, err
		}
		encoded.Features = append(encoded.Features, next.GetEncoded().GetFeatures()...)
		encoded.More = next.GetEncoded().GetMore()
	}
	return response, err
}

func (s *Session) receive() (*wire.Reply, error) {
	response, err := s.stream.Recv()
	if err != nil {
		return nil, s.wrapStreamError(err)
	}
	switch failure := response.GetFailure(); {
	case failure == nil:
		return response, wire.ReadMatrixFiles(response, s.dir)
	case failure.Option != "":
		return nil, &plugins.OptionError{Option: failure.Option, Problem: collapseWhitespace(failure.Message)}
	default:
		return nil, errors.New(collapseWhitespace(failure.Message))
	}
}

// wrapStreamError returns the cause of a stream failure: cancellation or a [*DisconnectError].
func (s *Session) wrapStreamError(cause error) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	if s.process.waitForExit() {
		return &DisconnectError{"process exited (" + s.process.cmd.ProcessState.String() + ")"}
	}
	return &DisconnectError{"stream closed (" + collapseWhitespace(status.Convert(cause).Message()) + ")"}
}

func collapseWhitespace(s string) string { return strings.Join(strings.Fields(s), " ") }

// Describe requests the plugin's metadata. A nonempty kind must equal the plugin's.
func (s *Session) Describe(kind plugins.Kind) (plugins.Info, error) {
	response, err := s.Call(&wire.Request{Call: &wire.Request_Describe{Describe: &wire.Describe{}}})
	if err != nil {
		return plugins.Info{}, err
	}
	w := response.GetInfo()
	if w == nil || kind != "" && w.Kind != string(kind) {
		return plugins.Info{}, fmt.Errorf("plugin kind is %q, expected %q", w.GetKind(), kind)
	}
	info := plugins.Info{Kind: plugins.Kind(w.Kind), Name: w.Name, Version: w.Version, Help: w.Help}
	for _, o := range w.Options {
		option := plugins.Option{Name: o.Name, Default: o.DefaultValue.ToAny(), Help: o.Help, Choices: o.Choices, DecodingOnly: o.DecodingOnly, Path: o.Path}
		if option.Default == nil {
			return plugins.Info{}, fmt.Errorf("option %s has no default", o.Name)
		}
		info.Options = append(info.Options, option)
	}
	return info, nil
}

// Configure sends the validated options, from which the plugin creates its implementation.
func (s *Session) Configure(options plugins.Options) (*wire.Configured, error) {
	values := make(map[string]*wire.Value, len(options))
	for name, option := range options {
		var err error
		if values[name], err = wire.NewValue(option); err != nil {
			return nil, err
		}
	}
	response, err := s.Call(&wire.Request{Call: &wire.Request_Configure{Configure: &wire.Configure{Options: values}}})
	return response.GetConfigured(), err
}
