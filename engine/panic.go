package engine

import (
	"fmt"
	"runtime"
)

// ErrorFromPanic converts a recovered panic value to an error. A backend panics with an error on a
// device failure, such as out of memory. Any other panic is a bug.
func ErrorFromPanic(cause any) error {
	if _, isRuntimeError := cause.(runtime.Error); !isRuntimeError {
		if err, ok := cause.(error); ok {
			return err
		}
	}
	return fmt.Errorf("internal error: %v", cause)
}
