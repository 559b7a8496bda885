package engine

import (
	"errors"
	"testing"
)

func TestErrorFromPanicDistinguishesBugs(t *testing.T) {
	for expected, fail := range map[string]func(){
		"out of memory":                                         func() { panic(errors.New("out of memory")) },
		"internal error: shapes disagree":                       func() { panic("shapes disagree") },
		"internal error: runtime error: integer divide by zero": func() { _ = Named{}.Len() / Tensor{}.Len() },
	} {
		func() {
			defer func() {
				if got := ErrorFromPanic(recover()).Error(); got != expected {
					t.Errorf("got %q, expected %q", got, expected)
				}
			}()
			fail()
		}()
	}
}
