// Package wire is the protocol between the host and a plugin, as plugin.proto
// defines it. Only plugins.Serve and package registry use it.
package wire

import (
	"context"
	"math"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n protoc-gen-go) --plugin=protoc-gen-go-grpc=$(go tool -n protoc-gen-go-grpc) --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. plugin.proto"

// Handshake is what the host and a plugin must agree on.
var Handshake = plugin.HandshakeConfig{
	ProtocolVersion:  1,
	MagicCookieKey:   "SKETCHLAB_PLUGIN",
	MagicCookieValue: "sketchlab",
}

// HostPipeDescriptor is the plugin's file descriptor for a pipe whose write end only the host
// holds, so that it closes whenever the host exits.
const HostPipeDescriptor = 3

// ServiceName is the name under which a [Binding] is dispensed.
const ServiceName = "plugin"

const (
	// windowBytes is the flow-control window. A static window avoids the bandwidth-estimation
	// ping that gRPC otherwise sends with each message.
	windowBytes = 1 << 30
	// bufferBytes lets most messages cross the socket in one system call.
	bufferBytes = 256 << 10
)

// gRPC's own pool would clear a buffer of 1 MiB for every message over 32 KiB.
func init() {
	experimental.SetDefaultBufferPool(mem.NewTieredBufferPool(1<<8, 1<<12, 1<<14, 1<<15, 1<<16, 1<<17, 1<<18, 1<<19, 1<<20))
}

// NewServer returns a gRPC server that is tuned for a local socket.
func NewServer(options []grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append(options,
		grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(windowBytes),
		grpc.ReadBufferSize(bufferBytes), grpc.WriteBufferSize(bufferBytes),
	)...)
}

// DialOptions returns the host's side of [NewServer]'s settings.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithStaticStreamWindowSize(windowBytes), grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithReadBufferSize(bufferBytes), grpc.WithWriteBufferSize(bufferBytes),
	}
}

// A Binding ties the service to go-plugin. The host leaves Impl nil.
type Binding struct {
	plugin.NetRPCUnsupportedPlugin
	Impl PluginServer
}

// GRPCServer implements [plugin.GRPCPlugin].
func (b Binding) GRPCServer(_ *plugin.GRPCBroker, s *grpc.Server) error {
	RegisterPluginServer(s, b.Impl)
	return nil
}

// GRPCClient implements [plugin.GRPCPlugin]. It returns a [PluginClient].
func (Binding) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return NewPluginClient(conn), nil
}
