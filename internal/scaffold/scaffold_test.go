package scaffold

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sketchlab/plugins"
)

// The scripts in cmd/sketchlab/testdata/authoring build, test and run what is written.

// generateEncoderFile returns one file of a new encoder.
func generateEncoderFile(t *testing.T, language, sdk, name string) string {
	p := Plugin{Kind: plugins.KindEncoder, Name: "edges", Language: language, SDK: sdk}
	dir := t.TempDir()
	if err := p.Write(dir); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(filepath.Join(dir, "sketchlab-encoder-edges", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestDocsMatchEncoderTemplates(t *testing.T) {
	manual, err := os.ReadFile("../../docs/plugins.md")
	if err != nil {
		t.Fatal(err)
	}
	for language, name := range map[string]string{Go: "main.go", Python: "encoder.py"} {
		quote := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(manual)
		if quote == nil || !strings.Contains(generateEncoderFile(t, language, "../..", name), string(quote[1])) {
			t.Errorf("the code in docs/plugins.md differs from a new %s", name)
		}
	}
}

func TestRequirementsPathIsEscaped(t *testing.T) {
	sdk := filepath.Join(t.TempDir(), "my checkout #2")
	if err := os.Mkdir(sdk, 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(sdk, "go.mod"), []byte("module sketchlab\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	got := generateEncoderFile(t, Python, sdk, "requirements.txt")
	if !strings.HasPrefix(got, "file:///") || !strings.Contains(got, "/my%20checkout%20%232/plugins/python\n") {
		t.Errorf("got %q, expected an escaped file URL", got)
	}
}
