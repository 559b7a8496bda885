package hub

import (
	"net/http"
	"testing"
	"time"
)

func TestParseRetryDelay(t *testing.T) {
	for _, test := range []struct {
		status                int
		retryAfter, rateLimit string
		expected              time.Duration
	}{
		{429, "", "", 0},
		{429, "7", "", 7 * time.Second},
		{503, "7", `"api";r=0;t=55`, 7 * time.Second},
		{429, "", `"api";r=0;t=290`, 290 * time.Second},
		{429, "7", `"api";r=9;t=200, "resolvers"; r=0; t=55`, 55 * time.Second},
		{429, "soon", `"api";r=10;t=55`, 0},
	} {
		response := &http.Response{StatusCode: test.status, Header: http.Header{}}
		response.Header.Set("Retry-After", test.retryAfter)
		response.Header.Set("RateLimit", test.rateLimit)
		if delay := parseRetryDelay(response); delay != test.expected {
			t.Errorf("%+v: got %v", test, delay)
		}
	}
}

func TestDownloadWaitsForRateLimitReset(t *testing.T) {
	s := startFakeHub(t)
	rejectFor := func(seconds string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("RateLimit", `"resolvers";r=0;t=`+seconds)
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}
	s.interceptWeights(1, rejectFor("86400"))
	assertFetchFails(t, testID, "retry in 24h")

	s.interceptWeights(1, rejectFor("1"))
	start := time.Now()
	mustFetch(t, testID)
	if elapsed := time.Since(start); elapsed < time.Second {
		t.Errorf("the retry came after %v, before the reset", elapsed)
	}
}
