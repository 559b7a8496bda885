package parallel

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
)

func TestForVisitsEachIndexOnce(t *testing.T) {
	for _, n := range []int{0, 1, 1000} {
		visits := make([]int, n)
		For(n, func(i int) { visits[i]++ })
		if !slices.Equal(visits, slices.Repeat([]int{1}, n)) {
			t.Errorf("got visit counts %v, expected all 1", visits)
		}
	}
}

func TestForEachReturnsLowestErrorAndStops(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	laterTaskStarted := make(chan struct{})
	err := ForEach(100, func(i int) error {
		switch {
		case i < 3:
			return nil
		case i == 3:
			<-laterTaskStarted
		case i == 4:
			close(laterTaskStarted)
		default:
			t.Errorf("task %d started after a failure", i)
		}
		return fmt.Errorf("task %d", i)
	})
	if fmt.Sprint(err) != "task 3" {
		t.Errorf("got %v, expected the error of task 3", err)
	}
}

func TestForPropagatesPanic(t *testing.T) {
	defer func() {
		if cause := recover(); cause != "bug" {
			t.Errorf("recovered %v, expected bug", cause)
		}
	}()
	For(100, func(int) { panic("bug") })
}
