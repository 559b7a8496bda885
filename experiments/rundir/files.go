package rundir

import (
	"bufio"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// writeFile replaces a file atomically, and creates its directory if necessary.
func writeFile(path string, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // does nothing after the rename
	buffer := bufio.NewWriter(file)
	if err := write(buffer); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	if err := buffer.Flush(); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// jsonOptions produces the bytes of format 1, which are those of encoding/json v1 with tags
// such as <answer> left unescaped. omitempty has its v2 meaning, so that it also omits a nil
// pointer inside an interface.
var jsonOptions = json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false), jsonv1.OmitEmptyWithLegacySemantics(false))

// encodeLine writes value and a newline in one call of w.Write.
func encodeLine(w io.Writer, value any, options ...json.Options) error {
	data, err := json.Marshal(value, jsonOptions, json.JoinOptions(options...))
	if err != nil {
		return err
	}
	_, err = w.Write(append(data, '\n'))
	return err
}

func writeJSON(path string, value any) error {
	return writeFile(path, func(w io.Writer) error { return encodeLine(w, value, jsontext.WithIndent("  ")) })
}

func writeLines[T any](path string, values ...T) error {
	return writeFile(path, func(w io.Writer) error {
		for _, value := range values {
			if err := encodeLine(w, value); err != nil {
				return err
			}
		}
		return nil
	})
}

// readJSON uses v1 semantics, so that it accepts every file that format 1 has accepted.
func readJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value, jsonv1.DefaultOptionsV1()); err != nil {
		return value, fmt.Errorf("%s is corrupt: %w", path, err)
	}
	return value, nil
}

// scanLines calls visit with each complete line of a file and returns their total size.
// A last line without a newline is a truncated write and is skipped. A missing file has no lines.
func scanLines(path string, visit func(index int, line []byte) error) (int64, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer file.Close()
	reader := bufio.NewReaderSize(file, 1<<16)
	var size int64
	for index := 0; ; index++ {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return size, nil
		} else if err != nil {
			return 0, err
		}
		if err := visit(index, line); err != nil {
			return 0, fmt.Errorf("%s is corrupt: line %d: %w", path, index+1, err)
		}
		size += int64(len(line))
	}
}

// readLines is [scanLines] for a file with a T on each line.
func readLines[T any](path string) (values []T, size int64, err error) {
	size, err = scanLines(path, func(_ int, line []byte) error {
		var value T
		err := json.Unmarshal(line, &value)
		values = append(values, value)
		return err
	})
	return values, size, err
}

// openAppend opens a file for appending, truncated to size bytes.
func openAppend(path string, size int64) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	if err := file.Truncate(size); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
