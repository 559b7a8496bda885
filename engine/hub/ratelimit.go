package hub

import (
	"net/http"
	"regexp"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

// maxRetryDelay is the longest delay that a server may request. The Hub's rate-limit
// windows last 5 minutes.
const maxRetryDelay = 15 * time.Minute

// exhaustedQuota matches a RateLimit item with no remaining requests, such as
// "api";r=0;t=55, and captures the seconds until its window resets.
var exhaustedQuota = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// parseRetryDelay returns the delay that a response requests before a retry, or 0.
func parseRetryDelay(response *http.Response) time.Duration {
	delay := retryablehttp.DefaultBackoff(0, 0, 0, response) // Retry-After, as seconds or a date
	if response.StatusCode != http.StatusTooManyRequests {
		return delay
	}
	for _, value := range response.Header.Values("RateLimit") {
		for _, match := range exhaustedQuota.FindAllStringSubmatch(value, -1) {
			if reset, err := time.ParseDuration(match[1] + "s"); err == nil {
				delay = max(delay, reset)
			}
		}
	}
	return delay
}
