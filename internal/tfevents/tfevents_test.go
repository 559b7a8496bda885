package tfevents

import (
	"bytes"
	"os"
	"testing"
	"time"
)

// The python test shows that TensorBoard reads this file as these events.
const exampleDir = "testdata"

func TestEventsMatchTheExample(t *testing.T) {
	var actual bytes.Buffer
	wallTime := time.UnixMilli(1_700_000_000_500)
	for _, err := range []error{
		WriteHeader(&actual, wallTime),
		WriteScalars(&actual, wallTime, 1, map[string]float64{"loss": 2.5, "rate": 0.125}),
		WriteScalars(&actual, wallTime.Add(time.Second), 300, map[string]float64{"loss": -0.75}),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	expected, err := os.ReadFile(exampleDir + "/" + FileName)
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(actual.Bytes(), expected) {
		t.Errorf("got      %x\nexpected %x", actual.Bytes(), expected)
	}
}
