package hosted_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"sketchlab/internal/hosted"
	"sketchlab/internal/hosted/hostedtest"
)

const testKey = "sk-made-up-0123456789"

var respondDone = hostedtest.RespondWithText("done", "stop")

func respondWithBody(status int, body string) http.HandlerFunc {
	return hostedtest.RespondWithBody(status, body, 0)
}

func respondWithError(status int, message string) http.HandlerFunc {
	return respondWithBody(status, fmt.Sprintf(`{"error": {"message": %q}}`, message))
}

func blockUntilCanceled(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func requestCompletion(ctx context.Context, client *hosted.Client) (hosted.Completion, error) {
	return client.Complete(ctx, []hosted.Message{hosted.NewTextMessage(hosted.User, "Hello.")}, "STOP")
}

func TestCompleteRetriesAndReportsErrors(t *testing.T) {
	t.Setenv(hosted.DefaultKeyVariable, testKey)
	for _, test := range []struct {
		name          string
		handlers      []http.HandlerFunc
		requestCount  int
		expectedError string
	}{
		{"transient errors", []http.HandlerFunc{respondWithError(429, "slow down"), respondWithBody(502, "<html>"), respondDone}, 3, ""},
		{"persistent rate limit", []http.HandlerFunc{respondWithError(429, "slow\ndown")}, 3, "429 Too Many Requests: slow down"},
		{"Retry-After above the limit", []http.HandlerFunc{hostedtest.RespondWithBody(429, "{}", 86400)}, 1, "429 Too Many Requests"},
		{"bad request", []http.HandlerFunc{respondWithError(400, "no model m for "+testKey)}, 1, "400 Bad Request: no model m for [key]"},
		{"invalid key", []http.HandlerFunc{respondWithError(401, "wrong key "+testKey[:12])}, 1, "check the key in " + hosted.DefaultKeyVariable},
		{"error as a string", []http.HandlerFunc{respondWithBody(404, `{"error": "none"}`)}, 1, "404 Not Found"},
		{"not JSON", []http.HandlerFunc{respondWithBody(200, "<html>")}, 1, "parsing response"},
		{"null", []http.HandlerFunc{respondWithBody(200, "null")}, 1, "no choices"},
		{"aborted generation", []http.HandlerFunc{hostedtest.RespondWithText("go", "abort")}, 1, `finish_reason is "abort"`},
		{"key in a completion", []http.HandlerFunc{hostedtest.RespondWithText(testKey, "stop")}, 1, ""},
	} {
		client, server := hostedtest.Start(t, hosted.Config{Attempts: 3}, test.handlers...)
		completion, err := requestCompletion(t.Context(), client)
		if (err == nil) != (test.expectedError == "") || !strings.Contains(fmt.Sprint(err), test.expectedError) || len(server.Requests()) != test.requestCount {
			t.Errorf("%s: got %v after %d requests, expected %q after %d", test.name, err, len(server.Requests()), test.expectedError, test.requestCount)
		}
		if actual := server.Requests()[0].Authorization; actual != "Bearer "+testKey {
			t.Errorf("%s: got the authorization %q, expected the key", test.name, actual)
		}
		if text := fmt.Sprintf("%+v %+v %+v", completion, err, hosted.GetConfig(client)); strings.Contains(text, testKey[:12]) || strings.Contains(text, "\n") {
			t.Errorf("%s: got %s, expected one line without the key", test.name, text)
		}
	}
}

func TestCompleteReportsRefusals(t *testing.T) {
	t.Setenv(hosted.DefaultKeyVariable, testKey)
	for expected, handler := range map[hosted.Completion]http.HandlerFunc{
		{Refusal: "Not for [key]."}:           respondWithBody(200, `{"choices": [{"message": {"content": null, "refusal": "Not for `+testKey+`."}, "finish_reason": "stop"}]}`),
		{Refusal: "content_filter"}:           hostedtest.RespondWithText("partial", "content_filter"),
		{Refusal: "refusal"}:                  hostedtest.RespondWithText("", "refusal"),
		{Refusal: "content_policy_violation"}: respondWithBody(400, `{"error": {"code": "content_policy_violation", "message": "Blocked."}}`),
		{Text: "done"}:                        respondWithBody(200, `{"choices": [{"message": {"content": "done", "refusal": null}, "finish_reason": "stop"}]}`),
	} {
		client, server := hostedtest.Start(t, hosted.Config{}, handler)
		if completion, err := requestCompletion(t.Context(), client); err != nil || completion != expected || len(server.Requests()) != 1 {
			t.Errorf("got %+v, %v after %d requests; expected %+v after 1", completion, err, len(server.Requests()), expected)
		}
	}
}

func TestCompleteWaitsForRetryAfter(t *testing.T) {
	client, server := hostedtest.Start(t, hosted.Config{}, hostedtest.RespondWithBody(429, "{}", 1), respondDone)
	if _, err := requestCompletion(t.Context(), client); err != nil {
		t.Fatal(err)
	}
	if delay := server.Requests()[1].Time.Sub(server.Requests()[0].Time); delay < time.Second {
		t.Errorf("got a delay of %v, expected at least 1s", delay)
	}
}

func TestCompleteStopsAtTimeoutOrCancellation(t *testing.T) {
	client, server := hostedtest.Start(t, hosted.Config{Timeout: 300 * time.Millisecond, Attempts: 2}, blockUntilCanceled)
	if _, err := requestCompletion(t.Context(), client); !strings.Contains(fmt.Sprint(err), "timeout of 300ms") || len(server.Requests()) != 2 {
		t.Errorf("got %v after %d requests, expected a timeout after 2", err, len(server.Requests()))
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	client, _ = hostedtest.Start(t, hosted.Config{}, func(w http.ResponseWriter, r *http.Request) {
		cancel()
		blockUntilCanceled(w, r)
	})
	if _, err := requestCompletion(ctx, client); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, expected %v", err, context.Canceled)
	}
}

func TestOnlyNamedKeyIsSent(t *testing.T) {
	t.Setenv(hosted.DefaultKeyVariable, "")
	t.Setenv("OPENAI_API_KEY", testKey)
	for variable, expected := range map[string]string{"": "", "OPENAI_API_KEY": "Bearer " + testKey} {
		client, server := hostedtest.Start(t, hosted.Config{KeyVariable: variable}, respondDone)
		if _, err := requestCompletion(t.Context(), client); err != nil || server.Requests()[0].Authorization != expected {
			t.Errorf("KeyVariable=%q: got %q, %v; expected %q", variable, server.Requests()[0].Authorization, err, expected)
		}
	}
}

// NewClient sends no request, so these URLs are only parsed.
func TestNewClientRejectsInvalidConfig(t *testing.T) {
	t.Setenv(hosted.DefaultKeyVariable, testKey)
	t.Setenv("NO_KEY", "")
	const localURL = "http://127.0.0.1/v1"
	for expected, config := range map[string]hosted.Config{
		"url must be":     {Model: "m"},
		"no password":     {URL: localURL + "?key=" + testKey, Model: "m"},
		"model must be":   {URL: localURL},
		"and not the key": {URL: localURL, Model: "m", KeyVariable: testKey},
		"NO_KEY, for":     {URL: localURL, Model: "m", KeyVariable: "NO_KEY"},
		"unencrypted":     {URL: "http://model.invalid/v1", Model: "m"},
		"negative":        {URL: localURL, Model: "m", Attempts: -1},
	} {
		if _, err := hosted.NewClient(config); !strings.Contains(fmt.Sprint(err), expected) || strings.Contains(err.Error(), testKey) {
			t.Errorf("got %v, expected %q without the key", err, expected)
		}
	}
}
