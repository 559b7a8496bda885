package dataset

import (
	"bufio"
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"fmt"
	"os"
	"sync"
)

// A spillFile stores JSON records on disk instead of in memory. It is safe for concurrent
// use. The file is unlinked, so it is freed however the process ends.
type spillFile struct {
	file *os.File

	mu     sync.Mutex
	buffer *bufio.Writer // must be flushed between the last append and the first read
	size   int64
}

// An extent is the byte range of a record.
type extent struct{ offset, size int64 }

func newSpillFile() (*spillFile, error) {
	file, err := os.CreateTemp("", "sketchlab-")
	if err != nil {
		return nil, wrapSpillError(err)
	}
	return &spillFile{file: file, buffer: bufio.NewWriterSize(file, 1<<18)}, os.Remove(file.Name())
}

// appendRecord returns the record's extent and its encoding.
func (s *spillFile) appendRecord(record any) (extent, []byte, error) {
	data, err := json.Marshal(record, jsonv1.DefaultOptionsV1()) // fingerprints hash the v1 encoding
	if err != nil {
		return extent{}, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	location := extent{offset: s.size, size: int64(len(data))}
	s.size += location.size
	_, err = s.buffer.Write(data)
	return location, data, wrapSpillError(err)
}

func (s *spillFile) flush() error { return wrapSpillError(s.buffer.Flush()) }

func wrapSpillError(err error) error {
	if err != nil {
		return fmt.Errorf("storing the training text in a temporary file: %w", err)
	}
	return nil
}

func (s *spillFile) readRecord(location extent, record any) error {
	data := make([]byte, location.size)
	if _, err := s.file.ReadAt(data, location.offset); err != nil {
		return err
	}
	return json.Unmarshal(data, record)
}
