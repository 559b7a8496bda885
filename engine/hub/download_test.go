package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
)

// sendTruncatedRange sends the next 100 bytes of the weights, as if the rest would follow.
func sendTruncatedRange(w http.ResponseWriter, r *http.Request) {
	var start int
	_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &start)
	w.Header().Set("Content-Length", fmt.Sprint(len(testWeights)-start))
	w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-999/1000", start))
	w.WriteHeader(http.StatusPartialContent)
	_, _ = io.WriteString(w, testWeights[start:start+100])
	w.(http.Flusher).Flush()
}

func TestDownloadResumesAndRetries(t *testing.T) {
	send := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	stall := func(w http.ResponseWriter, r *http.Request) {
		sendTruncatedRange(w, r)
		<-r.Context().Done()
	}
	rateLimit := func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) }
	for _, c := range []struct {
		name, partial string
		failureCount  int
		handle        http.HandlerFunc
		offsets       []int // of the requests, sorted
		expectedError string
	}{
		{name: "partial file", partial: testWeights[:300], offsets: []int{300}},
		{name: "complete file", partial: testWeights},
		{name: "corrupt part", partial: "xyz", offsets: []int{0, 3}},
		{name: "overlong part", partial: testWeights + "x", offsets: []int{0}},
		{name: "range ignored", partial: testWeights[:300], failureCount: 1, handle: send(testWeights), offsets: []int{300}},
		{name: "repeated disconnects", failureCount: 7, handle: sendTruncatedRange, offsets: []int{0, 100, 200, 300, 400, 500, 600, 700}},
		{name: "stall", failureCount: 1, handle: stall, offsets: []int{0, 100}},
		{name: "rate limited", failureCount: 2, handle: rateLimit, offsets: []int{0, 0, 0}},
		{name: "always rate limited", failureCount: 99, handle: rateLimit, offsets: make([]int, maxAttempts), expectedError: "429"},
		{name: "always short", failureCount: 99, handle: send("01"), offsets: []int{0, 2, 2, 2, 2}, expectedError: "unexpected EOF"},
		{name: "wrong bytes", failureCount: 1, handle: send("x" + testWeights[1:]), offsets: []int{0}, expectedError: "hash"},
		{name: "too long", failureCount: 1, handle: send(testWeights + "xx"), offsets: []int{0}, expectedError: "size"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := startFakeHub(t)
			if c.name == "stall" {
				t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1")
			}
			blob := s.blobPath(computeSHA256(testWeights))
			requireNoError(t, writeFile(blob+".incomplete", []byte(c.partial)))
			s.interceptWeights(c.failureCount, c.handle)
			if c.expectedError == "" {
				mustFetch(t, testID)
			} else {
				assertFetchFails(t, testID, c.expectedError)
				if hasSize(blob, 1000) {
					t.Error("a corrupt file is in the cache")
				}
			}
			expected := []string{"config.json"}
			for _, offset := range c.offsets {
				request := "model.safetensors"
				if offset > 0 {
					request += fmt.Sprintf(" bytes=%d-", offset)
				}
				expected = append(expected, request)
			}
			s.assertRequests(t, expected...)
		})
	}
}

func TestCancelKeepsPartialDownload(t *testing.T) {
	s := startFakeHub(t)
	s.interceptWeights(1, sendTruncatedRange)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Model(ctx, testID, func(_ string, done, _ int64) {
		if done == 100 {
			cancel()
		}
	})
	partial, _ := os.ReadFile(s.blobPath(computeSHA256(testWeights)) + ".incomplete")
	if !errors.Is(err, context.Canceled) || string(partial) != testWeights[:100] {
		t.Errorf("got %v, with %d bytes kept", err, len(partial))
	}
}
