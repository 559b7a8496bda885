package process

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync/atomic"
)

var (
	// The handshake may follow output that has no trailing newline.
	handshakeLine = regexp.MustCompile(`\d\|\d+\|(unix|tcp)\|.*`)
	// Blank lines, Python traceback frames, and Go stacks and registers are omitted from the
	// output tail.
	ignoredLine = regexp.MustCompile(`^($|\s|Traceback |goroutine \d+ .*:$|created by |[\w./-]+(\.\S+|panic)\(.*\)$|\w+ +0x[0-9a-f]+$)`)
)

// An outputReader demultiplexes a program's output: the handshake goes to go-plugin, and every
// other line to the log.
type outputReader struct {
	log             func(line string)
	handshake       *io.PipeWriter
	handshakeReader *io.PipeReader
	byteCount       atomic.Int64 // read so far

	hasHandshake bool
	tail         []string
}

func newOutputReader(log func(line string)) *outputReader {
	r, w := io.Pipe()
	return &outputReader{log: log, handshake: w, handshakeReader: r}
}

// Write counts the bytes that were read, whether or not they end a line.
func (o *outputReader) Write(text []byte) (int, error) {
	o.byteCount.Add(int64(len(text)))
	return len(text), nil
}

func (o *outputReader) readLines(r io.Reader) {
	lines := bufio.NewReaderSize(io.TeeReader(r, o), 64<<10)
	for {
		text, _, err := lines.ReadLine() // a line longer than the buffer is split
		if err != nil {
			return
		}
		line := string(text)
		if !o.hasHandshake {
			if handshake := handshakeLine.FindString(line); handshake != "" {
				o.hasHandshake = true
				fmt.Fprintln(o.handshake, handshake)
				if line = strings.TrimSuffix(line, handshake); line == "" {
					continue
				}
			}
		}
		o.recordLine(line)
	}
}

func (o *outputReader) recordLine(line string) {
	o.log(line)
	if !ignoredLine.MatchString(line) {
		o.tail = append(o.tail[max(len(o.tail)-2, 0):], line)
	}
}

// formatTail formats the last three lines as the suffix of an error message. It must not be
// called before readLines has returned.
func (o *outputReader) formatTail() string {
	var tail strings.Builder
	for i, line := range o.tail {
		if i == 0 {
			tail.WriteString("; last output:")
		}
		fmt.Fprintf(&tail, " %.200q", line)
	}
	return tail.String()
}

// A lineWriter passes each line that is written to it to a function.
type lineWriter func(line string)

func (w lineWriter) Write(text []byte) (int, error) {
	for line := range strings.Lines(string(text)) {
		w(strings.TrimSuffix(line, "\n"))
	}
	return len(text), nil
}
