package hosted

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

// maxRetryDelay is the longest Retry-After that is honored. A longer one, such as
// that of a daily quota, fails the request.
const maxRetryDelay = 2 * time.Minute

func newHTTPClient(config Config) *retryablehttp.Client {
	return &retryablehttp.Client{
		HTTPClient: &http.Client{Timeout: config.Timeout},
		RetryMax:   config.Attempts - 1, RetryWaitMin: 500 * time.Millisecond, RetryWaitMax: 30 * time.Second,
		CheckRetry: shouldRetry, Backoff: computeBackoff, ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
}

func shouldRetry(ctx context.Context, response *http.Response, err error) (bool, error) {
	if err == nil && ctx.Err() == nil {
		switch {
		case computeDelay(0, 0, 0, response) > maxRetryDelay:
			return false, nil
		case response.StatusCode == http.StatusRequestTimeout, response.StatusCode == http.StatusConflict:
			return true, nil
		}
	}
	return retryablehttp.DefaultRetryPolicy(ctx, response, err)
}

// computeBackoff adds jitter, so that requests that failed together are not retried together.
func computeBackoff(minDelay, maxDelay time.Duration, attempt int, response *http.Response) time.Duration {
	delay := computeDelay(minDelay, maxDelay, attempt, response)
	return delay + rand.N(delay/4+1)
}

// computeDelay returns the delay that response requests, or else an exponential one.
// As in OpenAI's clients, retry-after-ms takes precedence over Retry-After, and both may be fractions.
func computeDelay(minDelay, maxDelay time.Duration, attempt int, response *http.Response) time.Duration {
	if response != nil {
		for _, text := range []string{response.Header.Get("Retry-After-Ms") + "ms", response.Header.Get("Retry-After") + "s"} {
			if delay, err := time.ParseDuration(text); err == nil && delay >= 0 {
				return delay
			}
		}
	}
	return retryablehttp.DefaultBackoff(minDelay, maxDelay, attempt, response) // which reads a date in Retry-After
}
