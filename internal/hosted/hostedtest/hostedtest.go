// Package hostedtest provides a mock Chat Completions endpoint for tests.
package hostedtest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"sketchlab/internal/hosted"
)

// A Request is a record of one request to a [Server].
type Request struct {
	Authorization, Body string
	Time                time.Time
}

// A Server calls its handlers in order, and then repeats the last.
type Server struct {
	mutex    sync.Mutex
	requests []Request
}

// Requests returns the requests received so far.
func (s *Server) Requests() []Request {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.requests
}

// Start runs a server until the end of the test, and returns a client of it.
func Start(t *testing.T, config hosted.Config, handlers ...http.HandlerFunc) (*hosted.Client, *Server) {
	t.Helper()
	server := &Server{}
	httpServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path != "/v1/chat/completions" {
			t.Errorf("got a request for %s, expected /v1/chat/completions", r.URL)
		}
		server.mutex.Lock()
		server.requests = append(server.requests, Request{r.Header.Get("Authorization"), string(body), time.Now()})
		handler := handlers[min(len(server.requests), len(handlers))-1]
		server.mutex.Unlock()
		handler(w, r)
	}))
	t.Cleanup(httpServer.Close)
	config.URL = httpServer.URL + "/v1"
	config.Model = "m"
	client, err := hosted.NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	return client, server
}

// RespondWithBody returns a handler that sends status and body, with a Retry-After in seconds.
func RespondWithBody(status int, body string, retryAfter int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", fmt.Sprint(retryAfter))
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // the client's test detects a failed write
	}
}

// RespondWithText returns a handler that sends one completion.
func RespondWithText(text, finishReason string) http.HandlerFunc {
	return RespondWithBody(http.StatusOK, fmt.Sprintf(`{"choices": [{"message": {"content": %q}, "finish_reason": %q}]}`, text, finishReason), 0)
}
