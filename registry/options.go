package registry

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"sketchlab/internal/suggest"
	"sketchlab/plugins"
)

// CheckOptions validates values against the options that info declares, converts them to the
// declared types, and adds the defaults of the rest. An int or int64 is accepted for a float.
// The error is a [*plugins.OptionError].
func CheckOptions(info plugins.Info, values map[string]any) (plugins.Options, error) {
	options := make(plugins.Options, len(info.Options))
	names := make([]string, len(info.Options))
	for i, o := range info.Options {
		options[o.Name] = o.Default
		names[i] = o.Name
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		i := slices.Index(names, name)
		if i < 0 {
			problem := fmt.Sprintf("is not an option of %s %s; %s", info.Kind, info.Name, suggestName(name, names))
			return nil, &plugins.OptionError{Option: name, Problem: problem}
		}
		value, err := convertOption(info.Options[i], values[name])
		if err != nil {
			return nil, err
		}
		options[name] = value
	}
	return options, nil
}

// suggestName returns the valid name nearest to name, or lists the valid names, for an error
// message.
func suggestName(name string, valid []string) string {
	if nearest := suggest.FindNearest(name, valid); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(valid) == 0 {
		return "there are none"
	}
	return "choose from " + strings.Join(valid, ", ")
}

func convertOption(o plugins.Option, value any) (any, error) {
	rejectValue := func(expected string) (any, error) {
		return nil, &plugins.OptionError{Option: o.Name, Problem: fmt.Sprintf("must be %s, not %s", expected, describeValue(value))}
	}
	if n, ok := value.(int64); ok {
		value = int(n)
	}
	switch o.Default.(type) {
	case bool:
		if _, ok := value.(bool); !ok {
			return rejectValue("true or false")
		}
	case int:
		if _, ok := value.(int); !ok {
			return rejectValue("an integer")
		}
	case float64:
		if n, ok := value.(int); ok {
			return float64(n), nil
		}
		if x, ok := value.(float64); !ok || math.IsNaN(x) || math.IsInf(x, 0) {
			return rejectValue("a finite number")
		}
	case string:
		s, ok := value.(string)
		if len(o.Choices) > 0 && (!ok || !slices.Contains(o.Choices, s)) {
			return rejectValue(`"` + strings.Join(o.Choices, `" or "`) + `"`)
		}
		if !ok {
			return rejectValue("a string")
		}
	}
	return value, nil
}

// describeValue formats a TOML value so that its type is evident.
func describeValue(value any) string {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.String:
		return fmt.Sprintf("%q", value)
	case reflect.Float64:
		return fmt.Sprintf("the float %v", value)
	case reflect.Slice:
		return "an array"
	case reflect.Map:
		return "a table"
	}
	return fmt.Sprint(value)
}
