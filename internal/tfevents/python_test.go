//go:build python

package tfevents

import (
	"cmp"
	"os"
	"os/exec"
	"testing"
)

const readScalars = `
import sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

events = EventAccumulator(sys.argv[1]).Reload()
print("version", events.file_version)
for tag in sorted(events.Tags()["scalars"]):
    for event in events.Scalars(tag):
        print(tag, event.step, event.value, event.wall_time)
`

func TestTensorBoardReadsTheExample(t *testing.T) {
	command := exec.Command(cmp.Or(os.Getenv("SKETCHLAB_PYTHON"), "python3"), "-c", readScalars, exampleDir)
	command.Stderr = t.Output()
	actual, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	const expected = "version 2.0\nloss 1 2.5 1700000000.5\nloss 300 -0.75 1700000001.5\nrate 1 0.125 1700000000.5\n"
	if string(actual) != expected {
		t.Errorf("got\n%sexpected\n%s", actual, expected)
	}
}
