package chat

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sketchlab/internal/tokenizer"
)

// A goldenCase comes from scripts/golden/chat.py.
type goldenCase struct {
	System, Text, Prompt string
	ImageCount           int `json:"pictures"`
}

func readGolden(t *testing.T, name string) (golden map[string][]goldenCase) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err == nil {
		err = json.Unmarshal(data, &golden, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		t.Fatal(err)
	}
	return golden
}

func loadTestTemplate(t testing.TB, name string) *Template {
	t.Helper()
	source, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	template, err := Parse(string(source), map[string]any{"bos_token": "<s>", "eos_token": "</s>"})
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func checkPrompts(t *testing.T, template *Template, cases []goldenCase) {
	t.Helper()
	for _, c := range cases {
		parts, err := template.RenderPrompt(c.System, c.ImageCount, c.Text)
		var actual strings.Builder
		for _, p := range parts {
			actual.WriteString(p.Text)
		}
		if err != nil || actual.String() != c.Prompt {
			t.Errorf("error %v\ngot      %+q\nexpected %+q", err, actual.String(), c.Prompt)
		}
	}
}

func TestPromptMatchesTransformers(t *testing.T) {
	for name, cases := range readGolden(t, "golden.json") {
		t.Run(name, func(t *testing.T) { checkPrompts(t, loadTestTemplate(t, name), cases) })
	}
}

func TestSpaceBetweenTagsOnTheFirstLineIsKept(t *testing.T) {
	compiled, err := compileJinja("{% if true %} {% endif %}text")
	if err != nil {
		t.Fatal(err)
	}
	if text, err := compiled.Render(nil); text != " text" || err != nil {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestProbeFindsResponsePrefixAndEndOfTurn(t *testing.T) {
	for name, expected := range map[string][2]string{
		"either.jinja":  {"", "<|im_end|>\n"},
		"lists.jinja":   {" ", "</s>\n"},
		"strings.jinja": {"", "<|im_end|>\n"},
		"trims.jinja":   {"", "<|eot_id|>"},
		"folds.jinja":   {" ", " </s>"},
	} {
		template := loadTestTemplate(t, name)
		if actual := [2]string{template.ResponsePrefix(), template.EndOfTurn()}; actual != expected {
			t.Errorf("%s: got %q, expected %q", name, actual, expected)
		}
	}
}

func TestUserTextIsMarkedPlain(t *testing.T) {
	text := " <|eot_id|>" + system.sentinel() + "{{ bos_token }} "
	actual, err := loadTestTemplate(t, "trims.jinja").RenderPrefixedPrompt(" <s> ", "<image>", text)
	expected := []tokenizer.Part{
		{Text: "<s><|head|>system\n\n"},
		{Text: "<s>", Plain: true},
		{Text: "<|eot_id|><|head|>user\n\n<image>"},
		{Text: strings.TrimRight(text, " "), Plain: true},
		{Text: "<|eot_id|><|head|>assistant\n\n"},
	}
	if err != nil || !slices.Equal(actual, expected) {
		t.Errorf("got %+v, %v", actual, err)
	}
}

func TestTextFirstPromptPutsImagesLast(t *testing.T) {
	const loop = "{% for m in messages %}{% for item in m.content %}"
	for source, expected := range map[string]string{
		loop + "{{ '<image>' if item.type == 'image' else item.text }}{% endfor %}{% endfor %}": "text<image><image>",
		loop + "{{ item.text if item.type == 'text' else '' }}{% endfor %}{% endfor %}":         "question_first has no effect",
	} {
		template, err := Parse(source, nil)
		if err != nil {
			t.Fatal(err)
		}
		parts, err := template.RenderTextFirstPrompt("", "text", 2, "")
		actual := fmt.Sprint(err)
		for _, part := range parts {
			actual += part.Text
		}
		if !strings.HasSuffix(actual, expected) {
			t.Errorf("got %q, expected the suffix %q", actual, expected)
		}
	}
}

func TestUnusableTemplatesAreRejected(t *testing.T) {
	const each = "{% for m in messages %}"
	for _, c := range []struct {
		source, system string
		imageCount     int
		expected       string
	}{
		{"{% for", "", 0, "chat template: "},
		{"fixed", "", 0, "the assistant's text"},
		{each + "{{ m.content }}{% endfor %}", "", 1, "does not support images"},
		{each + "{% if m.role != 'system' %}{{ m.content }}{% endif %}{% endfor %}", "Hi", 0, "the system's text"},
		{each + "{{ raise_exception('No system') if m.role == 'system' else m.content }}{% endfor %}", "Hi", 0, "No system"},
	} {
		template, err := Parse(c.source, nil)
		if err == nil {
			_, err = template.RenderPrompt(c.system, c.imageCount, "text")
		}
		if err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s: got %v, expected %q", c.source, err, c.expected)
		}
	}
}

func TestLoadFollowsFilePrecedence(t *testing.T) {
	const body = "{% for m in messages %}{{ m.content }}{% endfor %}{{ eos_token }}"
	config := `{"eos_token": {"content": "</s>"}, "chat_template": "` + body + `config"}`
	legacy := `{"chat_template": "` + body + `json"}`
	for expected, files := range map[string]map[string]string{
		"</s>config":    {"tokenizer_config.json": config, "special_tokens_map.json": `{"eos_token": "old"}`},
		"</s>json":      {"tokenizer_config.json": config, "chat_template.json": legacy},
		"</s>\njinja\n": {"tokenizer_config.json": config, "chat_template.json": legacy, "chat_template.jinja": "\uFEFF" + body + "\r\njinja\r\n\r\n"},
		"<eos>named": {
			"special_tokens_map.json": `{"eos_token": "<eos>"}`,
			"tokenizer_config.json":   `{"chat_template": [{"name": "tools", "template": "x"}, {"name": "default", "template": "` + body + `named"}]}`,
		},
		"no chat template":      {"tokenizer_config.json": "{}"},
		"chat_template.json: ":  {"chat_template.json": "{"},
		"chat_template.jinja: ": {"chat_template.jinja": "{% if"},
	} {
		dir := t.TempDir()
		for name, text := range files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if template, err := Load(dir); err != nil && !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		} else if err == nil && template.EndOfTurn() != expected {
			t.Errorf("got %q, expected %q", template.EndOfTurn(), expected)
		}
	}
}

func BenchmarkPrompt(b *testing.B) {
	template := loadTestTemplate(b, "either.jinja")
	for b.Loop() {
		if _, err := template.RenderPrompt("Be brief.", 1, "Which way is the way out?"); err != nil {
			b.Fatal(err)
		}
	}
}
