package registry

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sketchlab/engine"
	"sketchlab/plugins"
)

// scaledLossPlugin is a sum of dot products, times the number in the file that the
// option hidden names. The option mode makes it depend on the batch.
var scaledLossPlugin = plugins.Plugin{
	Info: plugins.Info{Kind: plugins.KindLoss, Name: "scaled", Version: "1", Options: []plugins.Option{
		{Name: "data", Default: "", Path: true},
		{Name: "hidden", Default: ""},
		{Name: "mode", Default: ""},
		{Name: "weights", Default: ""},
		{Name: "columns", Default: 0},
	}},
	New: func(o plugins.Options) (any, error) { return scaledLoss{o}, nil },
}

type scaledLoss struct{ options plugins.Options }

func (l scaledLoss) Fingerprint() (string, error) { return l.options.String("weights"), nil }

func (l scaledLoss) Compare(predictions, targets engine.Matrix) (plugins.Comparison, error) {
	c := plugins.NewComparison(predictions.Rows, predictions.Cols)
	if columns := l.options.Int("columns"); columns > 0 && columns != predictions.Cols {
		return c, errors.New("unsupported columns")
	}
	scale := float32(1)
	if path := l.options.String("hidden"); path != "" {
		scale = float32(must(strconv.Atoi(string(must(os.ReadFile(path))))))
	}
	shift := 0
	switch mode := l.options.String("mode"); {
	case mode == "mean":
		scale /= float32(predictions.Rows)
	case mode == "negatives":
		shift = predictions.Cols
	case mode == "pairs" && predictions.Rows < 2:
		return c, errors.New("needs two rows")
	}
	for i, x := range predictions.Data {
		j := (i + shift) % len(targets.Data)
		c.Sum += float64(scale * x * targets.Data[j])
		c.Predictions.Data[i], c.Targets.Data[j] = scale*targets.Data[j], scale*x
	}
	return c, nil
}

func newScaledSpec(isBaseline bool, options map[string]any) Spec {
	return Spec{Name: "scaled", Command: []string{testExecutable, "scaled"}, Options: options, Baseline: isBaseline}
}

func TestFingerprintCoversContentOfPathOptions(t *testing.T) {
	r, _ := newRegistry(t)
	writeTree := func(name, content string) string {
		dir := t.TempDir()
		nested := filepath.Join(dir, "nested")
		if err := errors.Join(os.Mkdir(nested, 0o700), os.Symlink(dir, filepath.Join(nested, "cycle"))); err != nil {
			t.Fatal(err)
		}
		writeExecutable(t, nested, name, content)
		writeExecutable(t, dir, ".DS_Store", dir)
		return dir
	}
	for _, weights := range []string{"", "reported"} {
		getFingerprint := func(path string) string {
			loss := must(r.StartLoss(t.Context(), newScaledSpec(false, map[string]any{"data": path, "weights": weights})))
			defer loss.Close()
			return loss.Fingerprint()
		}
		file, directory := getFingerprint(writeExecutable(t, t.TempDir(), "a", "1")), getFingerprint(writeTree("a", "1"))
		for name, isTrue := range map[string]bool{
			"a moved file keeps it":          file == getFingerprint(writeExecutable(t, t.TempDir(), "b", "1")),
			"an edited file changes it":      file != getFingerprint(writeExecutable(t, t.TempDir(), "a", "2")),
			"a moved directory keeps it":     directory == getFingerprint(writeTree("a", "1")),
			"an edited directory changes it": directory != getFingerprint(writeTree("a", "2")),
			"a renamed entry changes it":     directory != getFingerprint(writeTree("b", "1")),
		} {
			if !isTrue {
				t.Errorf("fingerprint with weights=%q: expected that %s", weights, name)
			}
		}
	}
}

func TestLegacyFingerprintKeepsItsFormat(t *testing.T) {
	r, _ := newRegistry(t)
	dir := t.TempDir()
	const interpreter = "#!/bin/sh\nexec \"$@\"\n"
	spec := newScaledSpec(false, map[string]any{"data": dir})
	spec.Command = slices.Insert(spec.Command, 0, writeExecutable(t, t.TempDir(), "python3", interpreter))
	text := fmt.Sprintf(`"loss" "scaled" "1" ["%x" "%x" "scaled"] ""%[2]x`+"\n\"columns\" 0\n\"data\" %[3]q\n\"hidden\" \"\"\n\"mode\" \"\"\n\"weights\" \"\"\n",
		sha256.Sum256([]byte(interpreter)), sha256.Sum256(must(os.ReadFile(testExecutable))), dir)
	expected := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	if actual := must(r.StartLoss(t.Context(), spec)).LegacyIdentity().Fingerprint; actual != expected {
		t.Errorf("legacy fingerprint is %s, expected %s", actual, expected)
	}
}

func TestStartRejectsChangeSinceBaseline(t *testing.T) {
	for file, cause := range map[string]string{"plugin": "(code)", "data": "(content of data)", "hidden": "(probe output)"} {
		r, _ := newRegistry(t)
		dir := t.TempDir()
		contents := map[string]string{"plugin": fmt.Sprintf("#!/bin/sh\nexec '%s' scaled #", testExecutable), "data": "1", "hidden": "1"}
		spec := newScaledSpec(true, map[string]any{"data": writeExecutable(t, dir, "data", "1"), "hidden": writeExecutable(t, dir, "hidden", "1")})
		spec.Command = []string{writeExecutable(t, dir, "plugin", contents["plugin"])}
		running := must(r.StartLoss(t.Context(), spec))
		spec.Baseline = false
		must(r.StartLoss(t.Context(), spec)).Close()

		writeExecutable(t, dir, file, contents[file]+"0")
		_, err := r.StartLoss(t.Context(), spec)
		expectError(t, err, "loss scaled", ErrChanged.Error(), cause)
		killProcess(t, running.instance)
		_, err = running.Compare(newRampMatrix(1, 1, 1), newRampMatrix(1, 1, 1))
		expectError(t, err, "loss scaled", ErrChanged.Error(), cause)
	}
}

func TestCallRejectsEditedPathOption(t *testing.T) {
	r, _ := newRegistry(t)
	dir := t.TempDir()
	writeExecutable(t, dir, "scale", "1")
	loss := must(r.StartLoss(t.Context(), newScaledSpec(false, map[string]any{"data": dir})))
	writeExecutable(t, dir, "scale", "1")
	must(loss.Compare(newRampMatrix(1, 1, 1), newRampMatrix(1, 1, 1)))
	writeExecutable(t, dir, "scale", "10")
	for range 2 {
		_, err := loss.Compare(newRampMatrix(1, 1, 1), newRampMatrix(1, 1, 1))
		expectError(t, err, "(content of data)")
	}
}

func TestBatchDependentLossIsRejected(t *testing.T) {
	r, _ := newRegistry(t)
	for mode, cause := range map[string]string{"mean": "depends on the other rows", "negatives": "depends on the other rows", "pairs": "not a single row"} {
		_, err := r.StartLoss(t.Context(), newScaledSpec(true, map[string]any{"mode": mode}))
		expectError(t, err, "loss scaled", cause)

		fixedColumns := must(r.StartLoss(t.Context(), newScaledSpec(true, map[string]any{"mode": mode, "columns": 3})))
		_, err = fixedColumns.Compare(newRampMatrix(2, 3, 1), newRampMatrix(2, 3, 1))
		expectError(t, err, "loss scaled", cause)
	}
	fixedColumns := must(r.StartLoss(t.Context(), newScaledSpec(true, map[string]any{"columns": 3})))
	row := engine.Matrix{Rows: 1, Cols: 3, Data: []float32{1, 2, 3}}
	if sum := must(fixedColumns.Compare(row, row)).Sum; sum != 14 {
		t.Errorf("sum is %g, expected 14", sum)
	}
}

func TestCopyLogIncludesEarlierLines(t *testing.T) {
	r, _ := newRegistry(t)
	spec := newFakeSpec("print")
	spec.Command = []string{"sh", "-c", `echo "panic: no driver"; echo "using the CPU"; exec "$0" serve encoder/fake`, testExecutable}
	encoder := must(r.StartEncoder(t.Context(), spec))
	var logCopy testLog
	defer r.CopyLog(&logCopy)()
	must(encoder.Encode(newImages(1)))
	encoder.Close()
	expected := "panic: no driver\nusing the CPU\nto stdout\nto stderr\n"
	if actual := strings.ReplaceAll(logCopy.String(), "encoder fake: ", ""); actual != expected {
		t.Errorf("log is %q, expected %q", actual, expected)
	}
}

func TestOutputWithoutNewlineIsActivity(t *testing.T) {
	r, log := newShortTimeoutRegistry(t)
	encoder := must(r.StartEncoder(t.Context(), newFakeSpec("dots")))
	must(encoder.Encode(newImages(1)))
	encoder.Close()
	if expected := "encoder fake: " + strings.Repeat(".", 20) + "\n"; log.String() != expected {
		t.Errorf("log is %q, expected %q", log, expected)
	}
}
