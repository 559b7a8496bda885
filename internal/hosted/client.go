// Package hosted is a client of the Chat Completions API of an OpenAI-compatible endpoint.
package hosted

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

// DefaultKeyVariable is not OPENAI_API_KEY, so that an experiment sends that key
// to its endpoint only if it names the variable.
const DefaultKeyVariable = "SKETCHLAB_API_KEY"

// A Config identifies a hosted model. It holds no secret. A zero field selects its default.
type Config struct {
	URL   string // without the suffix /chat/completions; required
	Model string // required
	// KeyVariable names the environment variable that holds the API key. The default
	// variable may be unset, for an endpoint that needs no key.
	KeyVariable string
	// Reasoning omits temperature 0 and the stop sequence, which reasoning models reject.
	Reasoning bool

	MaxTokens int           // per completion; the default is the endpoint's
	Timeout   time.Duration // per attempt; the default is 10 minutes
	Attempts  int           // per request; the default is 6

}

// A Client sends requests to one hosted model, and is safe for concurrent use. It retries
// after a timeout, a lost connection and the statuses 408, 409, 429 and 5xx, with the delay
// in retry-after-ms or Retry-After, or else with exponential backoff.
type Client struct {
	config     Config
	httpClient *retryablehttp.Client
	apiKey     string
}

var variableNamePattern = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)

// NewClient validates config and reads the API key. It sends no request.
func NewClient(config Config) (*Client, error) {
	// No message quotes the URL or an invalid variable name: either may contain a pasted key.
	endpoint, err := url.Parse(config.URL)
	switch {
	case err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http":
		return nil, errors.New("url must be the URL of an endpoint, such as https://HOST/v1")
	case endpoint.User != nil || endpoint.RawQuery != "":
		return nil, errors.New("url must have no password or query; put the key in an environment variable")
	case config.Model == "":
		return nil, errors.New("model must be the model's name at the endpoint")
	case config.KeyVariable != "" && !variableNamePattern.MatchString(config.KeyVariable):
		return nil, errors.New("key_variable must be the uppercase name of an environment variable, and not the key")
	case min(config.MaxTokens, config.Attempts) < 0 || config.Timeout < 0:
		return nil, fmt.Errorf("max_tokens=%d, attempts=%d, timeout=%v: none may be negative", config.MaxTokens, config.Attempts, config.Timeout)
	}
	apiKey := strings.TrimSpace(os.Getenv(cmp.Or(config.KeyVariable, DefaultKeyVariable)))
	switch {
	case apiKey == "" && config.KeyVariable != "":
		return nil, fmt.Errorf("the environment variable %s, for the key of %s, is not set", config.KeyVariable, endpoint.Host)
	case apiKey != "" && endpoint.Scheme == "http" && !isLoopback(endpoint.Hostname()):
		return nil, fmt.Errorf("the key would be sent to %s unencrypted; use https", endpoint.Host)
	}

	config.Timeout = cmp.Or(config.Timeout, 10*time.Minute)
	config.Attempts = cmp.Or(config.Attempts, 6)
	return &Client{config, newHTTPClient(config), apiKey}, nil
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}
