package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"sketchlab/decoders/skila"
	"sketchlab/engine"
	"sketchlab/engine/picture"
	"sketchlab/losses/mse"
	"sketchlab/plugins"
)

// Depending on its arguments, the test binary runs as a plugin or as a host that a test can
// kill.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 3 && os.Args[1] == "serve":
		plugins.Serve(builtins[slices.IndexFunc(builtins, func(p plugins.Plugin) bool { return string(p.Kind)+"/"+p.Name == os.Args[2] })])
	case len(os.Args) == 2 && os.Args[1] == "scaled":
		plugins.Serve(scaledLossPlugin)
	case len(os.Args) == 3 && os.Args[1] == "host":
		e, err := New(newConfig(os.Stdout)).StartEncoder(context.Background(), newFakeSpec("hang", "file", os.Args[2]))
		if err == nil {
			_, err = e.Encode(newImages(1))
		}
		fmt.Println(err)
	case len(os.Args) == 3 && os.Args[1] == "start":
		fmt.Println(New(newConfig(os.Stdout)).StartLoss(context.Background(), Spec{Name: "early", Command: []string{"sh", "-c", os.Args[2]}}))
	case len(os.Args) == 4 && os.Args[1] == "dial": // as the given user
		err := syscall.Setuid(must(strconv.Atoi(os.Args[2])))
		if err == nil {
			_, err = net.Dial("unix", os.Args[3])
		}
		fmt.Print(err)
	default:
		m.Run()
	}
}

var builtins = []plugins.Plugin{
	mse.Plugin, skila.Plugin, trainablePlugin,
	newFakePlugin(plugins.KindEncoder), newFakePlugin(plugins.KindLoss), newFakePlugin(plugins.KindDecoder),
}

var testExecutable, _ = os.Executable()

func newConfig(log io.Writer) Config {
	c := Config{BuiltinCommand: []string{testExecutable, "serve"}, Log: log}
	for _, p := range builtins {
		c.Builtins = append(c.Builtins, p.Info)
	}
	return c
}

// A testLog is a log that can be read while plugins print.
type testLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *testLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *testLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func newRegistry(t testing.TB) (*Registry, *testLog) {
	log := &testLog{}
	r := New(newConfig(log))
	t.Cleanup(r.Close)
	return r, log
}

// must fails a test by panicking, which lets it wrap a call.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// expectError checks that err is one line that contains every element of parts.
func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil || strings.Contains(err.Error(), "\n") {
		t.Fatalf("error is %q, expected one line with %q", err, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error %q lacks %q", err, part)
		}
	}
}

func waitUntil(t *testing.T, description string, isTrue func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !isTrue(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", description)
		}
	}
}

// newImages returns n 32×32 images, whose first byte is their index.
func newImages(n int) []*picture.RGB {
	results := make([]*picture.RGB, n)
	for i := range results {
		results[i] = &picture.RGB{Width: 32, Height: 32, Pix: make([]uint8, 32*32*3)}
		results[i].Pix[0] = uint8(i)
	}
	return results
}

// newFakeSpec returns the fake plugin's Spec with a defect and name-value pairs of options.
func newFakeSpec(defect string, options ...any) Spec {
	spec := Spec{Name: "fake", Options: map[string]any{"defect": defect}}
	for pair := range slices.Chunk(options, 2) {
		spec.Options[pair[0].(string)] = pair[1]
	}
	return spec
}

func newFakePlugin(kind plugins.Kind) plugins.Plugin {
	return plugins.Plugin{
		Info: plugins.Info{Kind: kind, Name: "fake", Version: "1", Options: []plugins.Option{
			{Name: "defect", Default: ""},
			{Name: "source", Default: "", Help: "a file of weights"},
			{Name: "file", Default: "", Help: "a file that the defect uses"},
			{Name: "feature_size", Default: 64},
			{Name: "rate", Default: 0.5, DecodingOnly: true},
			{Name: "exact", Default: false},
			{Name: "mode", Default: "a", Choices: []string{"a", "b"}},
		}},
		New: func(o plugins.Options) (any, error) {
			if o.String("defect") == "no methods" {
				return 0, nil
			}
			return fakeImplementation{o}, nil
		},
	}
}

// A fakeImplementation implements every plugin kind, with the defect that its options name.
type fakeImplementation struct{ options plugins.Options }

var nan = float32(math.NaN())

func (f fakeImplementation) Fingerprint() (string, error) {
	if f.options.String("source") == "" {
		return "", nil
	}
	weights, err := os.ReadFile(f.options.String("source"))
	return string(weights), err
}

func (f fakeImplementation) injectFailure() error {
	switch f.options.String("defect") {
	case "error":
		return errors.New("first line\nsecond line")
	case "panic":
		_ = newImages(0)[0]
	case "print":
		fmt.Println("to stdout")
		fmt.Fprintln(os.Stderr, "to stderr")
	case "deadlock":
		fmt.Println("locking")
		select {}
	case "waiting":
		time.Sleep(time.Second)
	case "dots":
		for range 20 {
			fmt.Print(".")
			time.Sleep(50 * time.Millisecond)
		}
	case "busy":
		for start := time.Now(); time.Since(start) < time.Second; {
			runtime.Gosched()
		}
	case "crash":
		fmt.Println("about to crash")
		go panic("in the background")
		select {}
	case "killed once":
		if err := os.Mkdir(f.options.String("file"), 0o700); err == nil {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	case "hang": // and hold a lock for as long as the process lives
		if err := syscall.Flock(must(syscall.Open(f.options.String("file"), syscall.O_CREAT, 0o600)), syscall.LOCK_EX); err != nil {
			return err
		}
		for {
			fmt.Println(os.Getenv("PLUGIN_UNIX_SOCKET_DIR"))
			time.Sleep(time.Millisecond)
		}
	}
	return nil
}

func (f fakeImplementation) Encode(images []*picture.RGB) ([]plugins.Features, error) {
	features := make([]plugins.Features, len(images))
	for i, p := range images {
		tokens := engine.NewMatrix(16, f.options.Int("feature_size"))
		tokens.Data[0] = float32(p.Pix[0])
		tokens.Data[len(tokens.Data)-1] = float32(p.Width - p.Height)
		features[i] = plugins.Features{Tokens: tokens, Grid: plugins.Grid{Rows: 2, Cols: 8}, Summary: tokens.Row(0)}
	}
	last := &features[len(features)-1]
	switch f.options.String("defect") {
	case "count":
		features = features[1:]
	case "grid":
		last.Grid.Rows++
	case "empty":
		*last = plugins.Features{}
	case "data":
		last.Tokens.Data = last.Tokens.Data[1:]
	case "feature_size":
		last.Tokens = engine.NewMatrix(16, 3)
	case "summary":
		last.Summary = last.Summary[1:]
	case "nan":
		fmt.Println("dividing")
		last.Tokens.Data[100] = nan
	case "unhashed": // it reads a number that its fingerprint does not cover
		last.Tokens.Data[100] = float32(must(strconv.ParseFloat(string(must(os.ReadFile(f.options.String("file")))), 32)))
	}
	return features, f.injectFailure()
}

func (f fakeImplementation) Compare(predictions, _ engine.Matrix) (plugins.Comparison, error) {
	c := plugins.NewComparison(predictions.Rows, predictions.Cols)
	switch f.options.String("defect") {
	case "sum":
		c.Sum = math.Inf(1)
	case "nan":
		c.Targets.Data[0] = nan
	case "shape":
		c.Targets = engine.Matrix{}
	}
	return c, nil
}

func (fakeImplementation) Method() plugins.Method {
	return plugins.Method{Targets: plugins.Targets{Tokens: 4}}
}

func (f fakeImplementation) Layout([]int32, []plugins.Sample) ([]plugins.Sequence, error) {
	segment, ok := map[string]plugins.Segment{
		"image":     &plugins.Picture{Redraws: 1},
		"both":      &plugins.Text{Plain: "a", IDs: []int32{1}},
		"id":        &plugins.Text{IDs: []int32{1, -1}},
		"no steps":  &plugins.Span{},
		"steps":     &plugins.Span{Steps: 5},
		"sketch":    &plugins.Span{Steps: 4, Sketch: 1},
		"no sketch": &plugins.Span{Steps: 4, Sketch: plugins.NoSketch, Feed: plugins.FeedTarget},
		"feed":      &plugins.Span{Steps: 4, Feed: 9},
		"grid":      &plugins.Span{Steps: 4, Grid: plugins.Grid{Rows: 2, Cols: 3}},
	}[f.options.String("defect")]
	if !ok {
		return nil, nil
	}
	return []plugins.Sequence{{segment}}, nil
}

func (f fakeImplementation) Step([]int32, []plugins.State) ([]plugins.Action, error) {
	return map[string][]plugins.Action{
		"token":           {{Token: plugins.NoToken}},
		"open":            {{}},
		"negative repeat": {{End: true, Repeat: -1}},
		"repeat at end":   {{End: true, Repeat: 1}},
		"feature_size":    {{End: true, Input: []float32{1}}},
		"nan":             {{End: true, Input: []float32{1, nan}}},
	}[f.options.String("defect")], nil
}

// killProcess sends SIGKILL to p's current process.
func killProcess(t *testing.T, p *instance) {
	t.Helper()
	if err := p.session.Process().Kill(); err != nil {
		t.Fatal(err)
	}
}

func hasExited(process *os.Process) bool {
	return errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
