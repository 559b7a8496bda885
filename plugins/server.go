package plugins

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"sketchlab/plugins/wire"
)

// A server is the plugin's side of a session.
type server struct {
	wire.UnimplementedPluginServer
	plugin Plugin
	log    *os.File // the process's original standard error
	dir    string   // the socket's directory

	// handleConfigure sets the field that matches the plugin's kind.
	encoder Encoder
	loss    Loss
	decoder Decoder
	parts   []servedPart
}

// Session implements [wire.PluginServer].
func (s *server) Session(stream wire.Plugin_SessionServer) error {
	// go-plugin redirects these through gRPC, which would lose the output written just before
	// a crash.
	os.Stdout, os.Stderr = s.log, s.log
	send := func(response *wire.Reply) error { return wire.Send(response, s.dir, stream.Send) }
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := s.handleRequest(request, send); err != nil {
			if err := stream.Send(newFailureResponse(err)); err != nil {
				return err
			}
		}
	}
}

// A sendFunc delivers a response to the host.
type sendFunc func(*wire.Reply) error

func (s *server) handleRequest(request *wire.Request, send sendFunc) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic at %s: %v", findPanicLocation(), cause)
		}
	}()
	if err := wire.ReadMatrixFiles(request, s.dir); err != nil {
		return err
	}
	switch call := request.Call.(type) {
	case *wire.Request_Describe:
		return s.handleDescribe(send)
	case *wire.Request_Configure:
		return s.handleConfigure(call.Configure, send)
	case *wire.Request_Encode:
		return s.handleEncode(call.Encode, send)
	case *wire.Request_Compare:
		return s.handleCompare(call.Compare, send)
	case *wire.Request_Layout:
		return s.handleLayout(call.Layout, send)
	case *wire.Request_Step:
		return s.handleStep(call.Step, send)
	case *wire.Request_Setup:
		return s.handleSetup(call.Setup, send)
	case *wire.Request_Load:
		return s.parts[call.Load.Part].handleLoad(send)
	case *wire.Request_Forward:
		return s.parts[call.Forward.Part].handleForward(call.Forward, send)
	case *wire.Request_Backward:
		return s.parts[call.Backward.Part].handleBackward(call.Backward, send)
	case *wire.Request_Offer:
		return s.parts[call.Offer.Part].handleOffer(call.Offer, send)
	case *wire.Request_Learn:
		return s.parts[call.Learn.Part].handleLearn(call.Learn, send)
	case *wire.Request_Render:
		return s.handleRender(call.Render, send)
	}
	return errors.New("unknown call: rebuild the plugin with this version of sketchlab")
}

// findPanicLocation returns the file and line of the current panic. A deferred function calls it.
func findPanicLocation() string {
	var callers [16]uintptr
	n := runtime.Callers(3, callers[:]) // skips Callers, findPanicLocation and the deferred function
	frames := runtime.CallersFrames(callers[:n])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") {
			return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
}

func newFailureResponse(err error) *wire.Reply {
	option, message := "", err.Error()
	if optionErr, ok := errors.AsType[*OptionError](err); ok {
		option, message = optionErr.Option, optionErr.Problem
	}
	return &wire.Reply{Result: &wire.Reply_Failure{Failure: &wire.Failure{Option: option, Message: wire.ToValidUTF8(message)}}}
}

func (s *server) handleDescribe(send sendFunc) error {
	p := s.plugin
	info := &wire.Info{Kind: string(p.Kind), Name: p.Name, Version: p.Version, Help: p.Help}
	for _, o := range p.Options {
		value, err := wire.NewValue(o.Default)
		if err != nil {
			return fmt.Errorf("default of option %s: %w", o.Name, err)
		}
		info.Options = append(info.Options, &wire.Option{
			Name: o.Name, DefaultValue: value, Help: o.Help, Choices: o.Choices, DecodingOnly: o.DecodingOnly, Path: o.Path,
		})
	}
	return send(&wire.Reply{Result: &wire.Reply_Info{Info: info}})
}

func (s *server) handleConfigure(call *wire.Configure, send sendFunc) error {
	options := make(Options, len(call.Options))
	for name, value := range call.Options {
		options[name] = value.ToAny()
	}
	implementation, err := s.plugin.New(options)
	if err != nil {
		return err
	}
	var ok bool
	switch s.plugin.Kind {
	case KindEncoder:
		s.encoder, ok = implementation.(Encoder)
	case KindLoss:
		s.loss, ok = implementation.(Loss)
	case KindDecoder:
		s.decoder, ok = implementation.(Decoder)
	}
	if !ok {
		return fmt.Errorf("plugin's New returned %T, which does not implement the %s interface", implementation, s.plugin.Kind)
	}

	// The host's command may be only a wrapper, or "go run".
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	response := &wire.Configured{Files: []string{executable}}
	if f, ok := implementation.(Fingerprinter); ok {
		if response.Fingerprint, err = f.Fingerprint(); err != nil {
			return err
		}
	}
	if s.decoder != nil {
		response.Method = s.decoder.Method().toWire()
		_, response.Renders = implementation.(Renderer)
	}
	return send(&wire.Reply{Result: &wire.Reply_Configured{Configured: response}})
}
