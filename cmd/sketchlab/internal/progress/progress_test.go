package progress

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestReporterWritesLinesWithoutTerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		r := New(&out)
		r.Logf("resuming at %d%%\n", 50)
		train := r.Start("train", 100)
		for step := int64(50); step < 100; step++ {
			train.Set(step, "loss 1.5")
			time.Sleep(time.Second / 2)
		}
		train.Set(100, "loss 0.5")
		train.Done()
		train.Done()

		r.Download("config.json", 10, 10)
		r.Download("weights", 2e6, 8e6)
		scan := r.Start("scan", 0)
		scan.Set(0, "")
		time.Sleep(12 * time.Second)
		scan.Set(3, "")
		r.Download("weights", 8e6, 8e6)
		r.Close()

		const expected = `resuming at 50%
train: 70/100, loss 1.5, 2.0/s, 15s left
train: 90/100, loss 1.5, 2.0/s, 5s left
train: 100/100, loss 0.5, 2.0/s, took 25s
scan: 3, 4.0s each
weights: 8.0/8.0 MB, 0.5 MB/s, took 12s
scan: 3, 4.0s each, took 12s
`
		if out.String() != expected {
			t.Errorf("got\n%sexpected\n%s", &out, expected)
		}
	})
}

func TestBarsLoseNoMessage(t *testing.T) {
	var out strings.Builder
	r := &Reporter{w: &out, isTerminal: true}
	var wg sync.WaitGroup
	for i := range 4 {
		wg.Go(func() {
			bar := r.Start(fmt.Sprint("task", i), 10)
			bar.Set(int64(7+i), "note")
			time.Sleep(time.Duration(i) * 200 * time.Millisecond) // long enough to be drawn
			r.Logf("message%d", i)
			if i > 0 {
				bar.Done()
			}
		})
	}
	wg.Wait()
	r.Logf("last message")
	r.Close()
	r.Start("again", 0).Done()
	for _, expected := range []string{
		"message0\n", "message1\n", "message2\n", "message3\n", "last message\n", "=>] 10/10, note",
		"task0: 7/10, note, took", "task3: 10/10, note, took", "again: 0, took",
	} {
		if !strings.Contains(out.String(), expected) {
			t.Errorf("%q is not in %q", expected, &out)
		}
	}
}
