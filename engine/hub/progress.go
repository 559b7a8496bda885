package hub

import (
	"fmt"
	"io"
	"sync"
)

// LogTo returns a Progress that writes a line for every tenth of a file.
func LogTo(w io.Writer) Progress {
	var lock sync.Mutex
	tenths := map[string]int64{}
	return func(file string, done, total int64) {
		lock.Lock()
		defer lock.Unlock()
		if tenth := 10 * done / max(total, 1); tenth > tenths[file] {
			tenths[file] = tenth
			fmt.Fprintf(w, "downloading %s: %d%%\n", file, 10*tenth)
		}
	}
}
