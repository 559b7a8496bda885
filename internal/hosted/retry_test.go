package hosted

import (
	"net/http"
	"testing"
	"time"
)

func TestBackoffHonorsRequestedDelay(t *testing.T) {
	for _, test := range []struct {
		status                int
		milliseconds, seconds string
		expected              time.Duration
	}{
		{429, "", "", time.Second},
		{429, "20500.5", "", 20500500 * time.Microsecond},
		{429, "250", "9", 250 * time.Millisecond},
		{500, "soon", "7.5", 7500 * time.Millisecond},
		{429, "-1", "", time.Second},
	} {
		response := &http.Response{StatusCode: test.status, Header: http.Header{}}
		response.Header.Set("Retry-After-Ms", test.milliseconds)
		response.Header.Set("Retry-After", test.seconds)
		if delay := computeBackoff(time.Second, time.Minute, 0, response); delay < test.expected || delay > test.expected*5/4 {
			t.Errorf("%+v: got %v, expected at most 25%% of jitter", test, delay)
		}
	}
}
