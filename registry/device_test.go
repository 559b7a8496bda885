package registry

import (
	"strings"
	"testing"

	"sketchlab/engine/device"
)

func TestDeviceIsPassedInEnvironment(t *testing.T) {
	t.Setenv(device.Variable, "inherited")
	r, log := newRegistry(t)
	spec := Spec{Name: "device", Command: []string{"sh", "-c", `echo "on $SKETCHLAB_DEVICE"; exec "$0" serve loss/mse`, testExecutable}}
	onCPU := must(r.StartLoss(t.Context(), spec))
	spec.Device = device.Device{CUDA: true, Ordinal: 3}
	onGPU := must(r.StartLoss(t.Context(), spec))
	if got := log.String(); !strings.Contains(got, "on cpu\n") || !strings.Contains(got, "on cuda:3\n") {
		t.Errorf("got log %q, expected both devices", got)
	}
	if onCPU.Fingerprint() != onGPU.Fingerprint() {
		t.Error("the device changes the fingerprint")
	}
}
