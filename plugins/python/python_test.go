//go:build python

package python

import (
	"cmp"
	"os"
	"os/exec"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/descriptorpb"

	"sketchlab/plugins/wire"
)

// runPython runs the interpreter on the SDK in this directory, and returns its standard output.
func runPython(t *testing.T, args ...string) []byte {
	cmd := exec.Command(cmp.Or(os.Getenv("SKETCHLAB_PYTHON"), "python3"), args...)
	cmd.Env = append(os.Environ(), "PYTHONPATH=src")
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return out
}

func TestPytest(t *testing.T) { runPython(t, "-m", "pytest", "-p", "no:cacheprovider") }

func TestGeneratedCodeIsCurrent(t *testing.T) {
	const script = `
import sys
from sketchlab._wire import plugin_pb2
sys.stdout.buffer.write(plugin_pb2.DESCRIPTOR.serialized_pb)`
	got := &descriptorpb.FileDescriptorProto{}
	if err := proto.Unmarshal(runPython(t, "-c", script), got); err != nil {
		t.Fatal(err)
	}
	expected := protodesc.ToFileDescriptorProto(wire.File_plugin_proto)
	diff := gocmp.Diff(expected, got, protocmp.Transform(),
		protocmp.IgnoreFields(expected, "name"), protocmp.IgnoreFields(&descriptorpb.FieldDescriptorProto{}, "json_name"))
	if diff != "" {
		t.Errorf("run generate.sh, since plugin.proto has changed:\n%s", diff)
	}
}
