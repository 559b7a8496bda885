package registry

import (
	"crypto/sha256"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sketchlab/plugins"
	"sketchlab/plugins/wire"
	"sketchlab/registry/internal/fingerprint"
)

// writeExecutable makes an executable file and returns its path.
func writeExecutable(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func formatServeScript(plugin string) string {
	return fmt.Sprintf("#!/bin/sh\nexec '%s' serve %s\n", testExecutable, plugin)
}

func TestSearchOrder(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	writeExecutable(t, first, "sketchlab-loss-mse", formatServeScript("loss/fake"))
	huber := writeExecutable(t, first, "sketchlab-loss-huber", formatServeScript("loss/fake"))
	writeExecutable(t, second, "sketchlab-loss-huber", formatServeScript("loss/mse"))
	broken := writeExecutable(t, second, "sketchlab-loss-broken", "#!/bin/sh\n")
	t.Setenv(pathVariable, first)
	t.Setenv("PATH", second)
	r, _ := newRegistry(t)

	var got []string
	for _, e := range r.List(t.Context()) {
		if e.Kind == plugins.KindLoss {
			got = append(got, fmt.Sprint(e.Name, " ", e.Path, " ", len(e.Options), e.Err != nil))
		}
	}
	if expected := []string{"mse  0 false", "fake  7 false", "huber " + huber + " 7 false", "broken " + broken + " 0 true"}; !slices.Equal(got, expected) {
		t.Errorf("losses are %q, expected %q", got, expected)
	}
	if diff := cmp.Diff(newFakePlugin(plugins.KindLoss).Info, must(r.StartLoss(t.Context(), Spec{Name: "huber"})).Info()); diff != "" {
		t.Errorf("(-declared +described):\n%s", diff)
	}

	_, err := r.StartLoss(t.Context(), Spec{Name: "hubre"})
	expectError(t, err, `no loss "hubre"`, "sketchlab-loss-hubre", first, "PATH", `did you mean "huber"?`)
	_, err = r.Describe(t.Context(), Spec{Kind: plugins.KindDecoder, Name: "mse"})
	expectError(t, err, "choose from skila, trainable, fake")
}

func TestCheckOptions(t *testing.T) {
	info := newFakePlugin(plugins.KindLoss).Info
	got := must(CheckOptions(info, map[string]any{"feature_size": int64(3), "rate": int64(2), "mode": "b", "exact": true}))
	expected := plugins.Options{"defect": "", "source": "", "file": "", "feature_size": 3, "rate": 2.0, "exact": true, "mode": "b"}
	if diff := cmp.Diff(expected, got); diff != "" {
		t.Errorf("(-expected +got):\n%s", diff)
	}

	for _, test := range []struct {
		name    string
		value   any
		problem string
	}{
		{"featrue_size", 1, `is not an option of loss fake; did you mean "feature_size"?`},
		{"Feature_size", 1, `is not an option of loss fake; did you mean "feature_size"?`},
		{"z", 1, "is not an option of loss fake; choose from defect, source, file, feature_size, rate, exact, mode"},
		{"feature_size", 3.0, "must be an integer, not the float 3"},
		{"feature_size", "3", `must be an integer, not "3"`},
		{"rate", math.Inf(1), "must be a finite number, not the float +Inf"},
		{"exact", int64(1), "must be true or false, not 1"},
		{"source", []any{"a"}, "must be a string, not an array"},
		{"mode", "c", `must be "a" or "b", not "c"`},
	} {
		_, err := CheckOptions(info, map[string]any{test.name: test.value})
		if optionErr, ok := errors.AsType[*plugins.OptionError](err); !ok || optionErr.Option != test.name || optionErr.Problem != test.problem {
			t.Errorf("%s = %v: error is %v, expected %s", test.name, test.value, err, test.problem)
		}
	}
}

func TestStartReturnsPluginOptionError(t *testing.T) {
	r, _ := newRegistry(t)
	_, err := r.StartDecoder(t.Context(), Spec{Name: "skila", Options: map[string]any{"tokens": 0}})
	expectError(t, err, "decoder skila: tokens must be from 1")
	if optionErr, ok := errors.AsType[*plugins.OptionError](err); !ok || optionErr.Option != "tokens" {
		t.Errorf("%v is not an OptionError for tokens", err)
	}
}

func TestFingerprint(t *testing.T) {
	r, _ := newRegistry(t)
	dir := t.TempDir()
	weights := func(name, content string) Spec {
		return newFakeSpec("", "source", writeExecutable(t, dir, name, content))
	}
	external := func(command ...string) Spec { return Spec{Command: command} }
	file := func(name, comment string) string {
		return writeExecutable(t, dir, name, formatServeScript("loss/fake")+comment)
	}
	program := file("program", "")
	for _, test := range []struct {
		name               string
		a, b               Spec
		same, sameTraining bool
	}{
		{"default spelled out", newFakeSpec(""), newFakeSpec("", "feature_size", 64), true, true},
		{"option", newFakeSpec(""), newFakeSpec("", "feature_size", 65), false, false},
		{"decoding option", newFakeSpec(""), newFakeSpec("", "rate", 1), false, true},
		{"plugin", newFakeSpec(""), Spec{Name: "mse"}, false, false},
		{"moved weights", weights("a", "1"), weights("b", "1"), true, true},
		{"other weights", weights("c", "1"), weights("d", "2"), false, false},
		{"moved program", external(program), external(file("copy", "")), true, true},
		{"edited program", external(program), external(file("edited", "#")), false, false},
		{"moved script", external("sh", program), external("sh", file("copy", "")), true, true},
		{"edited script", external("sh", program), external("sh", file("edited", "#")), false, false},
		{"other interpreter", external("sh", program), external(writeExecutable(t, dir, "bash", "#!/bin/sh\nexec sh \"$@\"\n"), program), true, true},
		{"edited wrapper", external(writeExecutable(t, dir, "wrap", "#!/bin/sh\nexec \"$@\"\n"), program), external(writeExecutable(t, dir, "wrap2", "#!/bin/sh\nA=1 exec \"$@\"\n"), program), false, false},
		{"argument", external(program, "-a"), external(program, "-b"), false, false},
	} {
		a, b := must(r.StartLoss(t.Context(), test.a)), must(r.StartLoss(t.Context(), test.b))
		same, sameTraining := a.Fingerprint() == b.Fingerprint(), a.TrainingFingerprint() == b.TrainingFingerprint()
		if same != test.same || sameTraining != test.sameTraining {
			t.Errorf("%s: got same=%t, sameTraining=%t; expected %t, %t", test.name, same, sameTraining, test.same, test.sameTraining)
		}
	}

	rebuilt := New(Config{Builtins: r.config.Builtins, BuiltinCommand: []string{"sh", "-c", `exec "$0" serve "$1"`, testExecutable}})
	defer rebuilt.Close()
	if must(r.StartLoss(t.Context(), newFakeSpec(""))).Fingerprint() != must(rebuilt.StartLoss(t.Context(), newFakeSpec(""))).Fingerprint() {
		t.Error("a built-in plugin's fingerprint depends on the program that serves it")
	}
}

func TestFingerprintCoversReportedFiles(t *testing.T) {
	dir := t.TempDir()
	old, moved, edited := writeExecutable(t, dir, "old", "1"), writeExecutable(t, dir, "moved", "1"), writeExecutable(t, dir, "edited", "2")
	for name, report := range map[string]func(path string) *wire.Configured{
		"source":  func(path string) *wire.Configured { return &wire.Configured{Files: []string{path}} },
		"weights": func(path string) *wire.Configured { return &wire.Configured{WeightFiles: []string{path}} },
	} {
		getFingerprint := func(path string) string {
			var id fingerprint.Identity
			if name == "weights" {
				id.Info.Options = []plugins.Option{{Name: "checkpoint", Path: true}}
				id.Options = plugins.Options{"checkpoint": path}
			}
			if err := errors.Join(id.HashCommand([]string{"python"}), id.HashReportedFiles(report(path))); err != nil {
				t.Fatal(err)
			}
			return id.Hash(true)
		}
		if getFingerprint(old) != getFingerprint(moved) || getFingerprint(old) == getFingerprint(edited) {
			t.Errorf("%s: expected the fingerprint to depend on the content, not on the path", name)
		}
	}
}

func TestFingerprintCoversABinaryBehindAWrapper(t *testing.T) {
	r, _ := newRegistry(t)
	dir := t.TempDir()
	binary := string(must(os.ReadFile(testExecutable)))
	spec := Spec{Command: []string{"sh", "-c", "exec '" + writeExecutable(t, dir, "plugin", binary) + "' serve loss/mse"}}
	before := must(r.StartLoss(t.Context(), spec))
	before.Close()
	writeExecutable(t, dir, "plugin", binary+"rebuilt")
	if must(r.StartLoss(t.Context(), spec)).Fingerprint() == before.Fingerprint() {
		t.Error("a rebuilt binary kept its fingerprint")
	}
}

func TestChecksumMismatchPreventsStart(t *testing.T) {
	r, log := newRegistry(t)
	dir := t.TempDir()
	text := formatServeScript("loss/mse")
	spec := Spec{Kind: plugins.KindLoss, Command: []string{writeExecutable(t, dir, "plugin", text)}, SHA256: fmt.Sprintf("%X", sha256.Sum256([]byte(text)))}
	running := must(r.StartLoss(t.Context(), spec))

	writeExecutable(t, dir, "plugin", "#!/bin/sh\necho it ran\n")
	_, err := r.StartLoss(t.Context(), spec)
	expectError(t, err, "was not started", "not the pinned", spec.SHA256)
	_, err = r.Describe(t.Context(), spec)
	expectError(t, err, "not the pinned")
	killProcess(t, running.instance)
	_, err = running.Compare(newRampMatrix(1, 1, 1), newRampMatrix(1, 1, 1))
	expectError(t, err, "not the pinned")
	if strings.Contains(log.String(), "it ran") {
		t.Error("a program with another hash was started")
	}

	_, err = r.StartLoss(t.Context(), Spec{Name: "mse", SHA256: spec.SHA256})
	expectError(t, err, "is built in")
}

func TestProbe(t *testing.T) {
	r, _ := newRegistry(t)
	dir := t.TempDir()
	start := func(number string) *Encoder {
		return must(r.StartEncoder(t.Context(), newFakeSpec("unhashed", "file", writeExecutable(t, dir, "number", number))))
	}
	first := start("100")
	var stored Probe
	if err := json.Unmarshal(must(json.Marshal(must(first.Probe()))), &stored); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		number  string
		matches bool
	}{{"100", true}, {"100.001", true}, {"101", false}} {
		e := start(test.number)
		if e.Fingerprint() != first.Fingerprint() || stored.Matches(must(e.Probe())) != test.matches {
			t.Errorf("with %s: expected the same fingerprint, and matches = %t", test.number, test.matches)
		}
	}
	killProcess(t, first.instance)
	_, err := first.Encode(newImages(1))
	expectError(t, err, "have changed")
}
