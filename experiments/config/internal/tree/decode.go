package tree

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// wildcardKey tags the field that receives the keys that no other field has. That field
// is an [Extension], or a [Table] that accepts any key.
const wildcardKey = "*"

// An Unmarshaler is a type with a syntax of its own.
type Unmarshaler interface{ UnmarshalNode(*Node) error }

// An Extension adds keys that are declared at run time to the struct that holds it.
type Extension interface {
	ListKeys() []string
	UnmarshalKey(key string, value *Node) error
}

// Decode copies a tree into the value that destination points to, matching keys exactly
// to `toml` tags. Other tags constrain a field, or each element of a list:
//
//	min, max, above, below   bounds of a number
//	choices                  the valid strings, separated by spaces
//	set                      "true" if the elements must be unique
//	path                     "true" for a file, "source" to allow a Hub ID or a built-in too
func Decode(n *Node, destination any) error {
	return DecodeValue(n, reflect.ValueOf(destination).Elem(), "")
}

// DecodeValue is [Decode] for an addressable value with the given constraints.
func DecodeValue(n *Node, destination reflect.Value, constraints reflect.StructTag) error {
	if unmarshaler, ok := reflect.TypeAssert[Unmarshaler](destination.Addr()); ok {
		return unmarshaler.UnmarshalNode(n)
	}
	switch destination.Kind() {
	case reflect.Struct:
		return decodeTable(n, destination)
	case reflect.Slice:
		return decodeList(n, destination, constraints)
	case reflect.String:
		return decodeString(n, destination, constraints)
	case reflect.Bool:
		value, ok := n.Value.(bool)
		if !ok {
			return n.NewTypeError("true or false")
		}
		destination.SetBool(value)
		return nil
	case reflect.Int:
		value, ok := n.Value.(int64)
		if !ok {
			return n.NewTypeError("a whole number")
		}
		if value > math.MaxInt32 {
			return n.Errorf("%d is too large", value)
		}
		destination.SetInt(value)
		return validateBounds(n, float64(value), constraints)
	default:
		value, ok := n.Value.(float64)
		if integer, isInteger := n.Value.(int64); isInteger {
			value, ok = float64(integer), true
		}
		if !ok || math.IsNaN(value) || math.IsInf(value, 0) {
			return n.NewTypeError("a number")
		}
		destination.SetFloat(value)
		return validateBounds(n, value, constraints)
	}
}

func decodeTable(n *Node, destination reflect.Value) error {
	if !n.IsTable() {
		return n.NewTypeError("a table")
	}
	fields := mapFieldsByKey(destination.Type())
	var wildcard any
	if field, ok := fields[wildcardKey]; ok {
		wildcard = destination.FieldByIndex(field.Index).Addr().Interface()
		delete(fields, wildcardKey)
	}
	otherKeys, acceptsAnyKey := wildcard.(*Table)
	if acceptsAnyKey {
		*otherKeys = Table{}
	} else if err := n.ValidateKeys(listStructKeys(destination.Type())); err != nil {
		return err
	}
	for _, key := range n.Keys() {
		var err error
		if field, ok := fields[key]; ok {
			err = DecodeValue(n.Fields[key], destination.FieldByIndex(field.Index), field.Tag)
		} else if extension, ok := wildcard.(Extension); ok {
			err = extension.UnmarshalKey(key, n.Fields[key])
		} else {
			(*otherKeys)[key] = n.Fields[key].Value
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func listElementNodes(n *Node, elementType reflect.Type) ([]*Node, error) {
	if elementType.Kind() == reflect.Struct {
		return n.GetTables()
	}
	elements := n.Elements()
	if elements == nil {
		return nil, n.NewTypeError("a list in [brackets]")
	}
	nodes := make([]*Node, len(elements))
	for i, element := range elements {
		nodes[i] = NewNode(element, n.Origin)
	}
	return nodes, nil
}

func decodeList(n *Node, destination reflect.Value, constraints reflect.StructTag) error {
	elements, err := listElementNodes(n, destination.Type().Elem())
	if err != nil {
		return err
	}
	destination.Set(reflect.MakeSlice(destination.Type(), len(elements), len(elements)))
	for i, element := range elements {
		if err := DecodeValue(element, destination.Index(i), constraints); err != nil {
			return err
		}
		for j := range i {
			if constraints.Get("set") == "true" && destination.Index(i).Equal(destination.Index(j)) {
				return n.Errorf("%s is listed twice", Format(element.Value))
			}
		}
	}
	return nil
}

func decodeString(n *Node, destination reflect.Value, constraints reflect.StructTag) (err error) {
	text, ok := n.Value.(string)
	if !ok {
		return n.NewTypeError("a string")
	}
	if choices := strings.Fields(constraints.Get("choices")); len(choices) > 0 {
		err = n.ValidateChoice(choices)
	}
	switch constraints.Get("path") {
	case "true":
		text, err = n.resolveFile()
	case "source":
		text, err = n.ResolveSource()
	}
	destination.SetString(text)
	return err
}

func validateBounds(n *Node, value float64, constraints reflect.StructTag) error {
	for _, rule := range []struct {
		tag, phrase string
		isSatisfied func(bound float64) bool
	}{
		{"min", "at least", func(bound float64) bool { return value >= bound }},
		{"max", "at most", func(bound float64) bool { return value <= bound }},
		{"above", "above", func(bound float64) bool { return value > bound }},
		{"below", "below", func(bound float64) bool { return value < bound }},
	} {
		if bound, err := strconv.ParseFloat(constraints.Get(rule.tag), 64); err == nil && !rule.isSatisfied(bound) {
			return n.Errorf("must be %s %s, not %s", rule.phrase, constraints.Get(rule.tag), Format(n.Value))
		}
	}
	return nil
}

func mapFieldsByKey(structType reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(structType) {
		if key, _, _ := strings.Cut(field.Tag.Get("toml"), ","); key != "" && key != "-" {
			fields[key] = field
		}
	}
	return fields
}

// ListKeys returns the TOML keys of the struct T, sorted.
func ListKeys[T any]() []string { return listStructKeys(reflect.TypeFor[T]()) }

func listStructKeys(structType reflect.Type) []string {
	var keys []string
	for key, field := range mapFieldsByKey(structType) {
		if key != wildcardKey {
			keys = append(keys, key)
		} else if extension, ok := reflect.TypeAssert[Extension](reflect.New(field.Type)); ok {
			keys = append(keys, extension.ListKeys()...)
		}
	}
	slices.Sort(keys)
	return keys
}

// ListChoices returns the valid strings of one key of the struct T.
func ListChoices[T any](key string) []string {
	return strings.Fields(mapFieldsByKey(reflect.TypeFor[T]())[key].Tag.Get("choices"))
}
