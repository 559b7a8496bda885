package jsonrow

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"sketchlab/engine/picture"
	"sketchlab/internal/dataset/imagefile"
	"sketchlab/internal/dataset/textfile"
)

// MetadataField is the field of a row that may hold arbitrary user data.
const MetadataField = "metadata"

// Fields holds the strings in each field of a JSON object.
type Fields map[string][]string

// GetText returns the concatenated strings of the field name.
func (f Fields) GetText(name string) string { return strings.Join(f[name], "") }

// GetTrimmed is [Fields.GetText] without surrounding whitespace.
func (f Fields) GetTrimmed(name string) string { return strings.TrimSpace(f.GetText(name)) }

// OpenImages opens the image paths in the field name, which are relative to dataFile's directory.
func (f Fields) OpenImages(dataFile, name string) (sources []picture.Source, err error) {
	for _, path := range f[name] {
		path = strings.TrimSpace(path)
		if path == "" {
			return nil, fmt.Errorf("%s: a path is empty", name)
		}
		source, err := imagefile.Open(imagefile.ResolvePath(dataFile, path))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// ParseFields parses a JSONL line. schema maps each lower-case field name to whether it may be a list.
// An unknown field is an error: a misspelled "images" would otherwise yield a question without images.
func ParseFields(line []byte, schema map[string]bool) (Fields, error) {
	if !utf8.Valid(line) {
		return nil, textfile.ErrEncoding
	}
	object, err := ParseObject(line)
	if _, isWellFormed := errors.AsType[*json.SemanticError](err); isWellFormed {
		return nil, errors.New("each line must be one JSON object, in braces")
	} else if err != nil {
		return nil, fmt.Errorf("each line must be one JSON object: %w", err)
	}

	fields := Fields{}
	for _, rawName := range slices.Sorted(maps.Keys(object)) {
		name := strings.ToLower(strings.TrimSpace(rawName))
		if name == MetadataField {
			continue
		}
		if _, isDuplicate := fields[name]; isDuplicate {
			return nil, fmt.Errorf("two fields are named %q", name)
		}
		allowList, known := schema[name]
		if !known {
			return nil, fmt.Errorf("unknown field %q; the fields are %s and, for anything else, %s",
				rawName, strings.Join(slices.Sorted(maps.Keys(schema)), ", "), MetadataField)
		}
		texts, err := ParseStrings(object[rawName], allowList)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", rawName, err)
		}
		fields[name] = texts
	}
	return fields, nil
}

// pythonOptions accept what Python's json does: duplicate names and unpaired surrogates.
var pythonOptions = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// stringOrNonFinite matches a JSON string, or a float that only Python's json writes.
var stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)

// ParseObject parses a JSON object. It reads NaN, the missing value of pandas, as null, and Infinity as a string.
func ParseObject(row []byte) (object map[string]jsontext.Value, err error) {
	if json.Unmarshal(row, &object, pythonOptions) == nil {
		return object, nil
	}
	row = stringOrNonFinite.ReplaceAllFunc(row, func(token []byte) []byte {
		switch token[0] {
		case '"':
			return token
		case 'N':
			return []byte("null")
		}
		return fmt.Appendf(nil, "%q", token)
	})
	object = nil
	err = json.Unmarshal(row, &object, pythonOptions)
	return object, err
}

// ParseStrings returns a well-formed value, or each value of a list, as text. A
// number keeps its spelling, and null is no value.
func ParseStrings(value jsontext.Value, allowList bool) (texts []string, err error) {
	switch kind := value.Kind(); {
	case kind == 'n':
		return nil, nil
	case kind == '"' && bytes.IndexByte(value, '\\') < 0:
		return []string{string(value[1 : len(value)-1])}, nil
	case kind == '"':
		text, _ := jsontext.AppendUnquote(make([]byte, 0, len(value)), value) // an unpaired surrogate becomes U+FFFD
		return []string{string(text)}, nil
	case kind == '[' && allowList:
		var list []jsontext.Value
		if err := json.Unmarshal(value, &list, pythonOptions); err != nil {
			return nil, err
		}
		for _, element := range list {
			text, err := ParseStrings(element, false)
			if err != nil {
				return nil, err
			}
			texts = append(texts, strings.Join(text, "")) // a null option keeps its letter
		}
		return texts, nil
	case kind == '[':
		return nil, errors.New("expected text, not a list")
	case kind == '{':
		return nil, errors.New("expected text, not an object")
	}
	return []string{string(value)}, nil
}
