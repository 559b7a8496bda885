package tree

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// Format returns a value in TOML syntax, on one line.
func Format(value any) string {
	switch value := value.(type) {
	case float64:
		return strconv.FormatFloat(value, 'g', -1, 64)
	case string:
		line, _ := toml.Marshal(Table{"v": value}) // any string can be encoded
		return strings.TrimSuffix(strings.TrimPrefix(string(line), "v = "), "\n")
	case Table:
		var pairs []string
		for _, key := range slices.Sorted(maps.Keys(value)) {
			pairs = append(pairs, toml.Key{key}.String()+" = "+Format(value[key]))
		}
		return "{" + strings.Join(pairs, ", ") + "}"
	}
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		return fmt.Sprint(value)
	}
	elements := make([]string, list.Len())
	for i := range elements {
		elements[i] = Format(list.Index(i).Interface())
	}
	return "[" + strings.Join(elements, ", ") + "]"
}

// A Valuer is a struct that is encoded as one value instead of a table.
type Valuer interface{ Value() any }

// Flatten returns the fields of a struct by dotted key, each key starting with prefix.
// It omits a field tagged `flatten:"-"`, and a zero field with the option omitempty.
func Flatten(prefix string, source any) Table {
	flat := Table{}
	structValue := reflect.ValueOf(source)
	for key, field := range mapFieldsByKey(structValue.Type()) {
		value := structValue.FieldByIndex(field.Index)
		if field.Tag.Get("flatten") == "-" || value.IsZero() && strings.HasSuffix(field.Tag.Get("toml"), ",omitempty") {
			continue
		}
		valuer, isValuer := reflect.TypeAssert[Valuer](value)
		switch {
		case isValuer:
			flat[prefix+key] = valuer.Value()
		case key == wildcardKey:
			for name, element := range value.Seq2() {
				dottedKey := name.String() // an Extension's keys are already dotted
				if field.Type == reflect.TypeFor[Table]() {
					dottedKey = toml.Key{dottedKey}.String()
				}
				flat[prefix+dottedKey] = element.Interface()
			}
		case value.Kind() == reflect.Struct:
			maps.Copy(flat, Flatten(prefix+key+".", value.Interface()))
		case value.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct:
			tables := make([]any, value.Len())
			for i := range tables {
				tables[i] = Flatten("", value.Index(i).Interface())
			}
			flat[prefix+key] = tables
		default:
			flat[prefix+key] = value.Interface()
		}
	}
	return flat
}
