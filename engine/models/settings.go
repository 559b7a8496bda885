package models

import (
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
)

// configOptions selects the v1 semantics that Hugging Face configs need: null keeps
// a field's default, and the last of duplicate keys applies.
var configOptions = jsonv1.DefaultOptionsV1()

// Settings is a JSON object with its location, for error messages.
type Settings struct {
	location string
	data     []byte
}

// ReadSettings reads a JSON file.
func ReadSettings(path string) (Settings, error) {
	data, err := os.ReadFile(path)
	return Settings{path, data}, err
}

// Section returns the object under a key. If there is none it returns s itself,
// since a config may be either nested or flat.
func (s Settings) Section(key string) (section Settings, nested bool) {
	var values map[string]jsontext.Value
	if json.Unmarshal(s.data, &values, configOptions) != nil || values[key] == nil || string(values[key]) == "null" {
		return s, false // Decode reports invalid JSON
	}
	return Settings{s.location + ": " + key, values[key]}, true
}

// Decode sets the fields of v whose keys are present and not null. The others
// keep their values, because transformers omits default values from a file.
func (s Settings) Decode(v any) error {
	err := json.Unmarshal(s.data, v, configOptions)
	if typeErr, ok := errors.AsType[*jsonv1.UnmarshalTypeError](err); ok && typeErr.Field != "" {
		return s.Errorf("%s cannot be of type %s", typeErr.Field, typeErr.Value)
	}
	if err != nil {
		return s.Errorf("%w", err)
	}
	return nil
}

// Errorf returns an error that starts with the location of s.
func (s Settings) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", s.location, fmt.Errorf(format, args...))
}

// CheckSizes returns an error unless each key's value is a valid dimension.
func (s Settings) CheckSizes(sizes map[string]int) error {
	const maxSize = 1 << 22
	for _, key := range slices.Sorted(maps.Keys(sizes)) {
		if n := sizes[key]; n < 1 || n > maxSize {
			return s.Errorf("%s must be from 1 to %d, not %d", key, maxSize, n)
		}
	}
	return nil
}
