package chat

import (
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Load reads the template of a Hugging Face directory from the first of
// chat_template.jinja, chat_template.json and tokenizer_config.json to hold one.
func Load(dir string) (*Template, error) {
	var path, source string
	vars := map[string]any{}
	for _, name := range []string{"special_tokens_map.json", "tokenizer_config.json", "chat_template.json", "chat_template.jinja"} {
		file := filepath.Join(dir, name)
		fields, err := readFields(file)
		if err != nil {
			return nil, err
		}
		for key, value := range fields {
			if token := parseToken(value); strings.HasSuffix(key, "_token") && token != "" {
				vars[key] = token
			}
		}
		if found := findDefaultTemplate(fields["chat_template"]); found != "" {
			path, source = file, found
		}
	}
	if source == "" {
		return nil, fmt.Errorf("%s: no chat template: use an instruction-tuned model, or add a chat_template.jinja", dir)
	}
	return parseNamed(path, source, vars)
}

// readFields returns a JSON file's fields, or a Jinja file as the one field
// chat_template. A missing file has none.
func readFields(path string) (map[string]any, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	text := strings.TrimPrefix(string(data), "\uFEFF")
	if filepath.Ext(path) == ".jinja" {
		return map[string]any{"chat_template": text}, nil
	}
	options := jsonv1.DefaultOptionsV1() // like Python, v1 accepts duplicate names and lone surrogates
	var fields map[string]any
	if err := json.Unmarshal([]byte(text), &fields, options); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return fields, nil
}

// parseToken reads a token, written as a string or as {"content": ...}.
func parseToken(value any) string {
	if fields, ok := value.(map[string]any); ok {
		value = fields["content"]
	}
	text, _ := value.(string)
	return text
}

// findDefaultTemplate reads a template, written as a string or in a list of
// {"name": ..., "template": ...}.
func findDefaultTemplate(value any) string {
	list, _ := value.([]any)
	for _, item := range list {
		if fields, _ := item.(map[string]any); fields["name"] == "default" {
			value = fields["template"]
		}
	}
	source, _ := value.(string)
	return source
}
