// Package registry finds, starts, supervises and stops plugin processes.
//
// An [Encoder], a [Loss] or a [Decoder] implements the corresponding interface of package
// plugins by calling a dedicated process. It validates every response, and restarts the
// process if it exits or hangs.
package registry

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sketchlab/engine/device"
	"sketchlab/plugins"
	"sketchlab/registry/internal/process"
)

// Config lists the built-in plugins and the destination of plugin output.
type Config struct {
	Builtins []plugins.Info
	// BuiltinCommand is the command that serves a built-in plugin, once KIND/NAME is added.
	BuiltinCommand []string
	// Log receives plugin output, one line at a time. It may be nil.
	Log io.Writer
}

// A Spec names a plugin and its options.
type Spec struct {
	Kind plugins.Kind
	Name string
	// Command, if set, is the program to run instead of the one that Name resolves to.
	Command []string
	// Options are the decoded TOML values; see [CheckOptions].
	Options map[string]any
	// SHA256, if set, is the hash that the program's executable must have.
	SHA256 string
	// Timeout, if set, bounds each call and disables the idle timeout.
	Timeout time.Duration
	// Device is the device that the plugin should compute on. It is not part of the
	// fingerprint.
	Device device.Device
	// Baseline records the plugin's fingerprint and probe. Later starts of the same
	// plugin with the same options fail with [ErrChanged] unless theirs are equal.
	Baseline bool
}

// A Registry starts plugins. It is safe for concurrent use.
type Registry struct {
	config Config
	// startTimeout bounds the wait for a handshake. It is long enough to import PyTorch.
	startTimeout time.Duration
	timeouts     process.Timeouts // unless a Spec has a Timeout

	logMu   sync.Mutex
	logCopy io.Writer    // see CopyLog
	backlog bytes.Buffer // the lines that no logCopy has received

	mu        sync.Mutex
	instances map[*instance]bool
	infoCache map[string]plugins.Info // by command
	baselines map[string]*baseline    // by Spec.formatBaselineKey
}

// New returns a registry. It starts nothing yet.
func New(config Config) *Registry {
	if config.Log == nil {
		config.Log = io.Discard
	}
	return &Registry{
		config: config, startTimeout: time.Minute, timeouts: process.Timeouts{Total: 2 * time.Hour, Idle: time.Minute},
		instances: map[*instance]bool{}, infoCache: map[string]plugins.Info{}, baselines: map[string]*baseline{},
	}
}

// Close stops every plugin that is still open.
func (r *Registry) Close() {
	r.mu.Lock()
	open := slices.Collect(maps.Keys(r.instances))
	r.mu.Unlock()
	for _, p := range open {
		p.Close()
	}
}

// Describe returns a plugin's metadata. It starts only an external plugin, and caches the
// result. For a Spec with a Command, an empty Kind accepts any kind.
func (r *Registry) Describe(ctx context.Context, spec Spec) (plugins.Info, error) {
	program, err := r.resolveProgram(spec)
	if err != nil {
		return plugins.Info{}, err
	}
	if program.builtin != nil {
		return *program.builtin, nil
	}
	key := string(spec.Kind) + "\x00" + strings.Join(program.argv, "\x00")
	r.mu.Lock()
	info, ok := r.infoCache[key]
	r.mu.Unlock()
	if ok {
		return info, nil
	}

	s, err := r.startSession(ctx, program)
	if err != nil {
		return plugins.Info{}, program.wrapError(err)
	}
	info, err = s.Describe(spec.Kind)
	s.Close()
	if err != nil {
		return plugins.Info{}, program.wrapError(fmt.Errorf("%w%s", err, s.FormatOutputTail()))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.infoCache[key] = info
	return info, nil
}

// startSession verifies p's checksum and starts its process. The session ends with ctx.
func (r *Registry) startSession(ctx context.Context, p program) (*process.Session, error) {
	if err := p.verifyChecksum(); err != nil {
		return nil, err
	}
	timeouts := r.timeouts
	if p.timeout > 0 {
		timeouts = process.Timeouts{Total: p.timeout}
	}
	return process.Start(ctx, process.Config{
		Command: p.argv, Device: p.device, Log: func(line string) { r.logLine(p, line) },
		StartTimeout: max(r.startTimeout, p.timeout), Timeouts: timeouts,
	})
}
