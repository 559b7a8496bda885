package weights

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"

	"sketchlab/engine"
)

// A storageClass is the name of a class such as torch.FloatStorage.
type storageClass string

var storageTypes = map[storageClass]engine.DType{"FloatStorage": engine.F32, "BFloat16Storage": engine.BF16, "HalfStorage": engine.F16}

// A storage is a record of the archive.
type storage struct {
	class storageClass
	key   string
}

// A pickledTensor locates a tensor in its storage. offset and strides count elements.
type pickledTensor struct {
	storage        storage
	offset         int
	shape, strides []int
}

var errCorruptPickle = errors.New("the pickle is corrupt")

// unpickle returns the tensors of a state dict.
func unpickle(data []byte) (tensors map[string]*pickledTensor, err error) {
	// The library, like the assertions below, panics on values of the wrong type.
	defer func() {
		if recover() != nil {
			tensors, err = nil, errCorruptPickle
		}
	}()
	u := pickle.NewUnpickler(bytes.NewReader(data))
	u.FindClass = findGlobal
	u.PersistentLoad = func(id any) (any, error) { // ("storage", class, key, device, elements)
		fields := *id.(*types.Tuple)
		return storage{fields[1].(storageClass), fields[2].(string)}, nil
	}
	root, err := u.Load()
	if err != nil {
		return nil, fmt.Errorf("reading the pickle: %w", err)
	}
	state := collectDictEntries(root)
	if inner, ok := state["state_dict"]; ok {
		state = collectDictEntries(inner)
	}
	tensors = map[string]*pickledTensor{}
	for name, value := range state {
		if t, ok := value.(*pickledTensor); ok {
			tensors[name] = t
		}
	}
	return tensors, nil
}

// findGlobal resolves only the globals that are needed to rebuild a tensor.
func findGlobal(module, name string) (any, error) {
	switch global := module + "." + name; {
	case module == "torch" && strings.HasSuffix(name, "Storage"):
		return storageClass(name), nil
	case global == "torch._utils._rebuild_tensor_v2":
		return constructor(func(args []any) any {
			t := &pickledTensor{args[0].(storage), args[1].(int), convertIntTuple(args[2]), convertIntTuple(args[3])}
			t.strides = t.strides[:len(t.shape)]
			return t
		}), nil
	case global == "torch._utils._rebuild_parameter":
		return constructor(func(args []any) any { return args[0] }), nil
	default:
		return nil, fmt.Errorf("it refers to the global %q, and only tensors and plain values are read: save the state_dict alone", global)
	}
}

// A constructor replaces one of PyTorch's rebuild functions.
type constructor func(args []any) any

// Call implements [types.Callable].
func (c constructor) Call(args ...any) (any, error) { return c(args), nil }

func convertIntTuple(tuple any) []int {
	items := *tuple.(*types.Tuple)
	values := make([]int, len(items))
	for i, item := range items {
		values[i] = item.(int)
	}
	return values
}

// collectDictEntries returns those entries of a dict whose keys are strings.
func collectDictEntries(dict any) map[string]any {
	all := map[string]any{}
	add := func(key, value any) {
		if name, ok := key.(string); ok {
			all[name] = value
		}
	}
	switch dict := dict.(type) {
	case *types.Dict:
		for _, entry := range *dict {
			add(entry.Key, entry.Value)
		}
	case *types.OrderedDict:
		for key, entry := range dict.Map {
			add(key, entry.Value)
		}
	}
	return all
}
