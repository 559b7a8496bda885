package hub

import (
	"context"
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"
)

const (
	maxAttempts  = 5
	maxJSONBytes = 64 << 20
	accessHint   = "if it is private or gated, accept its terms and set HF_TOKEN or run `hf auth login`"
)

// jsonOptions selects v1 semantics, which accept the duplicate names and invalid UTF-8
// that Python's json module does, and sort a listing's keys.
var jsonOptions = jsonv1.DefaultOptionsV1()

// initialBackoff is the delay before the first retry. It doubles with each retry.
var initialBackoff = 500 * time.Millisecond

// warnings receives messages about rate-limit delays and failed token refreshes.
var warnings io.Writer = os.Stderr

// A remoteError is a failure of the server or the network. Its message contains no
// token, signed URL or response body.
type remoteError struct {
	message    string
	transient  bool          // another attempt may succeed
	retryDelay time.Duration // requested by the server
}

func (e *remoteError) Error() string { return e.message }

func (r *repo) newRemoteError(format string, args ...any) *remoteError {
	return &remoteError{message: r.settings.endpoint.Host + " " + fmt.Sprintf(format, args...)}
}

// newConnectionError describes a failed connection.
func (r *repo) newConnectionError(err error) *remoteError {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	return &remoteError{message: fmt.Sprintf("the connection to %s failed: %v", r.settings.endpoint.Host, err), transient: true}
}

// newStatusError describes a response that is not a success.
func (r *repo) newStatusError(response *http.Response) *remoteError {
	status := response.StatusCode
	e := r.newRemoteError("returned %d %s", status, http.StatusText(status))
	switch {
	case response.Header.Get("X-Error-Code") == "RevisionNotFound":
		e.message += fmt.Sprintf(": there is no revision %q", r.revision)
	case status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound:
		e.message += fmt.Sprintf(": it is neither a directory nor a %s that you may read; %s", r.kind, accessHint)
	default:
		e.transient = status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
		e.retryDelay = parseRetryDelay(response)
		if e.retryDelay > 0 {
			e.message += fmt.Sprintf(": retry in %v", e.retryDelay.Round(time.Second))
		}
	}
	return e
}

// retry calls attempt until it succeeds, returns a permanent error, or has failed
// maxAttempts times since it last made progress.
func retry(ctx context.Context, attempt func() (advanced bool, err error)) error {
	for failures := 1; ; failures++ {
		advanced, err := attempt()
		if advanced {
			failures = 1
		}
		remote, ok := errors.AsType[*remoteError](err)
		if !ok || !remote.transient || remote.retryDelay > maxRetryDelay || failures == maxAttempts {
			return err
		}
		if remote.retryDelay > 0 {
			fmt.Fprintf(warnings, "%v; waiting\n", remote)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(remote.retryDelay + initialBackoff<<(failures-1)):
		}
	}
}

// RoundTrip adds the token only to requests for the endpoint, never to those
// that a redirect sends to another host, port or scheme.
func (s settings) RoundTrip(request *http.Request) (*http.Response, error) {
	if s.token != "" && request.URL.Scheme == s.endpoint.Scheme && request.URL.Host == s.endpoint.Host {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	return http.DefaultTransport.RoundTrip(request)
}

// openURL requests the bytes at requestURL, starting at offset. The request, or a later read
// of the body, fails if no data arrives within the stall timeout.
func (r *repo) openURL(ctx context.Context, requestURL string, offset int64) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	timeout := r.settings.stallTimeout
	body := &stallTimeoutBody{repo: r, cancel: cancel, source: http.NoBody}
	body.stallTimer = time.AfterFunc(timeout, func() { cancel(fmt.Errorf("no data received for %v", timeout)) })
	response, err := r.sendRequest(ctx, requestURL, offset)
	if err != nil {
		body.Close()
		return nil, r.newConnectionError(err)
	}
	body.source = response.Body
	response.Body = body
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusPartialContent {
		body.Close()
		return nil, r.newStatusError(response)
	}
	return response, nil
}

func (r *repo) sendRequest(ctx context.Context, requestURL string, offset int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, requestURL, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "sketchlab")
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	return (&http.Client{Transport: r.settings}).Do(request)
}

// getJSON decodes the response from requestURL into v, and returns the URL of the
// next page if there is one.
func (r *repo) getJSON(ctx context.Context, requestURL string, v any) (next string, err error) {
	response, err := r.openURL(ctx, requestURL, 0)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxJSONBytes))
	if err != nil {
		return "", err
	}
	if json.Unmarshal(data, v, jsonOptions) != nil {
		return "", r.newRemoteError("returned a response that is not the Hub API's JSON: check HF_ENDPOINT")
	}
	if m := nextPagePattern.FindStringSubmatch(response.Header.Get("Link")); m != nil {
		next = m[1]
	}
	return next, nil
}

// A stallTimeoutBody resets its request's stall timer on each read.
type stallTimeoutBody struct {
	source     io.ReadCloser
	repo       *repo
	stallTimer *time.Timer
	cancel     context.CancelCauseFunc
}

func (b *stallTimeoutBody) Read(data []byte) (int, error) {
	b.stallTimer.Reset(b.repo.settings.stallTimeout)
	n, err := b.source.Read(data)
	if err != nil && err != io.EOF {
		return n, b.repo.newConnectionError(err)
	}
	return n, err
}

func (b *stallTimeoutBody) Close() error {
	b.stallTimer.Stop()
	defer b.cancel(nil)
	return b.source.Close()
}
