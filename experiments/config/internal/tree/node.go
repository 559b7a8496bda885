// Package tree represents a TOML document as a tree in which every value has its
// origin, so that an error can name the file and the key, and a path can be relative
// to its file. It parses such trees, decodes them into structs and formats values.
package tree

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/BurntSushi/toml"

	"sketchlab/experiments/config/internal/envvar"
)

// An Author classifies who may have written a key.
type Author int

// The authors of keys.
const (
	ByCheckpoint   Author = iota // a default, such as one from model.source
	ByResolvedFile               // a run directory's experiment.toml
	ByUser                       // any other file, or --set
)

// An Origin is the location of a key.
type Origin struct {
	Source string // a file's name or "--set"; empty for a default
	Dir    string // the base of relative paths
	Key    string // the full dotted key

	IsResolved bool // the file was written by a run
	Author     Author
	Variables  *envvar.Record // records the variables that the value refers to
}

// IsDefault reports whether the key is in no file and not in --set.
func (o Origin) IsDefault() bool { return o.Source == "" }

// Errorf returns an error that is prefixed with the source and the key.
func (o Origin) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %w", cmp.Or(o.Source, "defaults"), o.Key, fmt.Errorf(format, args...))
}

func (o Origin) appendKey(name string) Origin {
	if o.Key != "" {
		o.Key += "."
	}
	o.Key += toml.Key{name}.String()
	return o
}

// A Table is the value of a TOML table.
type Table = map[string]any

// A Node is a value with its origin. Trees share nodes, so a node is immutable
// once it is part of one.
type Node struct {
	Origin Origin
	Value  any              // as parsed
	Fields map[string]*Node // of a table
	Items  []*Node          // of an array of tables

	// Package overlay sets these on a plugin's option.
	Owner    *Node // the plugin's table when the option was set, if it named a plugin
	IsShared bool  // the option is for whichever rows have a plugin that declares it
}

// NewNode returns the tree of a parsed value.
func NewNode(value any, origin Origin) *Node {
	n := &Node{Origin: origin, Value: value}
	if table, ok := value.(Table); ok {
		n.Fields = make(map[string]*Node, len(table))
		for key, value := range table {
			n.Fields[key] = NewNode(value, origin.appendKey(key))
		}
	}
	for i, element := range n.Elements() {
		table, ok := element.(Table)
		if !ok {
			n.Items = nil
			break
		}
		itemOrigin := origin
		if name, _ := table["name"].(string); name != "" {
			itemOrigin = origin.appendKey(name)
		} else {
			itemOrigin.Key += fmt.Sprintf("[%d]", i+1)
		}
		n.Items = append(n.Items, NewNode(table, itemOrigin))
	}
	return n
}

// Errorf is [Origin.Errorf] for the node's origin.
func (n *Node) Errorf(format string, args ...any) error { return n.Origin.Errorf(format, args...) }

// Elements returns the elements of either array type of the TOML parser, and nil
// for any other value.
func (n *Node) Elements() []any {
	switch value := n.Value.(type) {
	case []any:
		return append([]any{}, value...)
	case []Table:
		elements := make([]any, len(value))
		for i, table := range value {
			elements[i] = table
		}
		return elements
	}
	return nil
}

// IsTable reports whether n, which may be nil, is a table.
func (n *Node) IsTable() bool { return n != nil && n.Fields != nil }

// IsEmpty reports whether n is an empty array, an empty string or the number 0.
func (n *Node) IsEmpty() bool {
	if elements := n.Elements(); elements != nil {
		return len(elements) == 0
	}
	return n.Value == any("") || n.Value == any(int64(0)) || n.Value == any(0.0)
}

// Get returns the node at a path of keys, or nil. n may be nil.
func (n *Node) Get(path ...string) *Node {
	for _, key := range path {
		if n == nil {
			return nil
		}
		n = n.Fields[key]
	}
	return n
}

// GetString returns the string at a path of keys, or "".
func (n *Node) GetString(path ...string) string {
	child := n.Get(path...)
	if child == nil {
		return ""
	}
	text, _ := child.Value.(string)
	return text
}

// Keys returns a table's keys, sorted so that errors are deterministic.
func (n *Node) Keys() []string { return slices.Sorted(maps.Keys(n.Fields)) }

// GetTables returns the items of an array of tables. A nil node has none.
func (n *Node) GetTables() ([]*Node, error) {
	if n == nil {
		return nil, nil
	}
	if elements := n.Elements(); elements == nil || len(elements) != len(n.Items) {
		return nil, n.NewTypeError("an array of tables, each under a [[double-bracket]] header")
	}
	return n.Items, nil
}

// WithKey returns a copy of a table in which key has value.
func (n *Node) WithKey(key string, value *Node) *Node {
	table := n.WithoutKeys()
	table.Fields[key] = value
	return table
}

// WithPath is [Node.WithKey] for a path of keys. It creates missing parent tables.
func (n *Node) WithPath(path []string, value *Node) *Node {
	if len(path) > 1 {
		child := n.Get(path[0])
		if !child.IsTable() {
			child = NewNode(Table{}, n.Origin.appendKey(path[0]))
		}
		value = child.WithPath(path[1:], value)
	}
	return n.WithKey(path[0], value)
}

// WithoutKeys returns a shallow copy of a table with some keys removed.
func (n *Node) WithoutKeys(keys ...string) *Node {
	table := *n
	table.Fields = maps.Clone(n.Fields)
	for _, key := range keys {
		delete(table.Fields, key)
	}
	return &table
}
