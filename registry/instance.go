package registry

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sketchlab/plugins"
	"sketchlab/plugins/wire"
	"sketchlab/registry/internal/fingerprint"
	"sketchlab/registry/internal/process"
)

// maxAttempts is the maximum number of processes in which one call is tried.
const maxAttempts = 3

// An instance is a configured plugin, whose process is restarted as needed. Encoder, Loss and
// Decoder embed it for its exported methods.
type instance struct {
	registry *Registry
	program  program
	identity fingerprint.Identity
	baseline *baseline // nil if the Spec has none
	ctx      context.Context
	cancel   context.CancelFunc

	mu      sync.Mutex
	session *process.Session          // nil while no process is running
	paths   *fingerprint.PathSnapshot // nil for a built-in plugin, which reports its own inputs
	// restoreState, if set, brings a restarted process to the previous one's state, and
	// releaseState frees the data kept for that. Both run under mu.
	restoreState func(*process.Session) error
	releaseState func()
}

// startInstance finds, starts and configures a plugin of the given kind.
func (r *Registry) startInstance(ctx context.Context, kind plugins.Kind, spec Spec) (*instance, *wire.Configured, error) {
	spec.Kind = kind
	program, err := r.resolveProgram(spec)
	if err != nil {
		return nil, nil, err
	}
	p := &instance{registry: r, program: program}
	p.ctx, p.cancel = context.WithCancel(ctx)
	var configured *wire.Configured
	p.identity, configured, err = p.startProcess(spec.Options)
	if err == nil {
		err = r.applyBaseline(p, spec)
	}
	if err != nil {
		defer p.cancel()
		return nil, nil, p.stopWithError(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.instances[p] = true
	return p, configured, nil
}

// startProcess starts and configures a process, and returns its identity.
func (p *instance) startProcess(values map[string]any) (id fingerprint.Identity, configured *wire.Configured, err error) {
	if p.External() {
		if err = id.HashCommand(p.program.argv); err != nil {
			return id, nil, err
		}
	}
	if p.session, err = p.registry.startSession(p.ctx, p.program); err != nil {
		return id, nil, err
	}
	if id.Info, err = p.session.Describe(p.program.kind); err != nil {
		return id, nil, err
	}
	if id.Options, err = CheckOptions(id.Info, values); err != nil {
		return id, nil, err
	}
	if p.External() {
		if p.paths, err = fingerprint.SnapshotPaths(id.Info, id.Options); err != nil {
			return id, nil, err
		}
		id.PathHashes = p.paths.Hashes
	}
	if configured, err = p.session.Configure(id.Options); err != nil {
		return id, nil, err
	}
	if p.External() {
		id.Modified = fingerprint.FindLatestModification(configured, p.paths)
	}
	err = id.HashReportedFiles(configured)
	return id, configured, err
}

// call sends request and passes the response to handleResponse, which validates it.
func (p *instance) call(request *wire.Request, handleResponse func(*wire.Reply) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.callLocked(request, handleResponse)
}

// callLocked is call for a caller that holds mu. If the process exits or hangs, it retries the
// request in a new process.
func (p *instance) callLocked(request *wire.Request, handleResponse func(*wire.Reply) error) error {
	for attempt := 1; ; attempt++ {
		response, err := p.callOnce(request)
		if err == nil {
			if err = handleResponse(response); err == nil {
				return nil
			}
		}
		if _, disconnected := errors.AsType[*process.DisconnectError](err); !disconnected {
			return p.stopWithError(err)
		}
		if attempt == maxAttempts {
			return p.stopWithError(fmt.Errorf("failed after %d attempts: %w", maxAttempts, err))
		}
		tail := p.stopProcess()
		p.registry.logLine(p.program, "restarting: "+err.Error()+tail)
	}
}

func (p *instance) callOnce(request *wire.Request) (*wire.Reply, error) {
	if err := p.ctx.Err(); err != nil {
		return nil, err
	}
	if p.session == nil {
		if err := p.restartProcess(); err != nil {
			return nil, err
		}
	}
	response, err := p.session.Call(request)
	if changeErr := p.verifyPaths(); changeErr != nil {
		return nil, changeErr
	}
	return response, err
}

func (p *instance) restartProcess() error {
	id, _, err := p.startProcess(p.identity.Options)
	if err == nil {
		err = verifyIdentity(p.identity, id)
	}
	if err == nil && p.restoreState != nil {
		err = p.restoreState(p.session)
	}
	return err
}

// stopProcess terminates the plugin process, if running, and returns the tail of its output.
func (p *instance) stopProcess() string {
	s := p.session
	if s == nil {
		return ""
	}
	p.session = nil
	s.Close()
	return s.FormatOutputTail()
}

// stopWithError stops the process, whose state is unknown after a failure, and wraps err with
// the plugin's name and output tail.
func (p *instance) stopWithError(err error) error {
	tail := p.stopProcess()
	if _, isOptionError := errors.AsType[*plugins.OptionError](err); isOptionError || p.ctx.Err() != nil {
		tail = ""
	}
	return p.program.wrapError(fmt.Errorf("%w%s", err, tail))
}

// Info returns the plugin's metadata.
func (p *instance) Info() plugins.Info { return p.identity.Info }

// Options returns the value of every option, defaults included.
func (p *instance) Options() plugins.Options { return p.identity.Options }

// Fingerprint identifies all that the plugin's results are known to depend on.
func (p *instance) Fingerprint() string { return p.identity.Hash(true) }

// TrainingFingerprint is Fingerprint without the decoding-only options.
func (p *instance) TrainingFingerprint() string { return p.identity.Hash(false) }

// A LegacyIdentity holds a plugin's fingerprints in the first format, which stored
// runs and checkpoints may use. That format hashes the interpreter, and omits the
// content of path options and the modules that are imported late.
type LegacyIdentity struct {
	Fingerprint, TrainingFingerprint string
	// Modified is the latest modification time of an omitted file. A result that
	// was stored before it may be stale.
	Modified time.Time
}

// LegacyIdentity returns the plugin's fingerprints in the first format.
func (p *instance) LegacyIdentity() LegacyIdentity {
	legacy := p.identity.ToLegacy()
	return LegacyIdentity{Fingerprint: legacy.Hash(true), TrainingFingerprint: legacy.Hash(false), Modified: legacy.Modified}
}

// Components returns the inputs of the fingerprint other than the options' values,
// by name: "code", "weights", "content of OPTION" and so on.
func (p *instance) Components() map[string]string { return p.identity.ListComponents() }

// External reports whether the plugin is not built in.
func (p *instance) External() bool { return p.program.builtin == nil }

// Close stops the plugin. Calls in progress and later ones fail.
func (p *instance) Close() {
	p.cancel()
	p.mu.Lock()
	p.stopProcess()
	if p.releaseState != nil {
		p.releaseState()
	}
	p.mu.Unlock()

	p.registry.mu.Lock()
	defer p.registry.mu.Unlock()
	delete(p.registry.instances, p)
}
