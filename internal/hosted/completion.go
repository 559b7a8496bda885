package hosted

import (
	"cmp"
	"context"
	jsonv1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-retryablehttp"
)

// maxResponseBytes is far above the size of any completion.
const maxResponseBytes = 16 << 20

// jsonOptions selects v1 semantics, as compatible servers vary: names match in any case,
// invalid UTF-8 is replaced, and a field of another type does not stop the decoding.
var jsonOptions = jsonv1.DefaultOptionsV1()

// A Completion is the output of a hosted model.
type Completion struct {
	Text string
	// Truncated reports that a limit, not the model, ended the text.
	Truncated bool
	// Refusal, if set, is why the model or its provider blocked the request. The other
	// fields are then zero.
	Refusal string
}

// responseBody has the fields of a response that the client reads.
type responseBody struct {
	Choices []struct {
		Message      struct{ Content, Refusal string }
		FinishReason string `json:"finish_reason"`
	}
	Error struct {
		Message string
		Code    any // a string, or a number on some servers
	}
}

var (
	// refusalCodes are the values of finish_reason, and of an error's code, for a
	// prompt or a response that the provider blocked.
	refusalCodes = []string{"content_filter", "content_policy_violation", "refusal"}
	// abortReasons are the values of finish_reason for a generation that the server failed to finish.
	abortReasons = []string{"abort", "error", "insufficient_system_resource"}
)

// findRefusal returns the model's refusal message or the provider's code, or "" if there is neither.
func (b responseBody) findRefusal() string {
	code, _ := b.Error.Code.(string)
	if len(b.Choices) > 0 {
		if refusal := strings.TrimSpace(b.Choices[0].Message.Refusal); refusal != "" {
			return refusal
		}
		code = b.Choices[0].FinishReason
	}
	if slices.Contains(refusalCodes, code) {
		return code
	}
	return ""
}

// Complete returns the model's next turn. Unless [Config.Reasoning] is set, decoding is
// greedy and ends before stopSequence.
func (c *Client) Complete(ctx context.Context, messages []Message, stopSequence string) (Completion, error) {
	request := map[string]any{"model": c.config.Model, "messages": messages}
	if !c.config.Reasoning {
		request["temperature"] = 0
		request["stop"] = []string{stopSequence}
	}
	if c.config.MaxTokens > 0 {
		request["max_completion_tokens"] = c.config.MaxTokens
	}
	body, err := c.postRequest(ctx, request)
	switch refusal := body.findRefusal(); {
	case ctx.Err() != nil:
		return Completion{}, ctx.Err()
	case refusal != "": // with status 200 or 400
		return Completion{Refusal: c.redactKey(refusal)}, nil
	case os.IsTimeout(err):
		err = fmt.Errorf("no response within the timeout of %v", c.config.Timeout)
	case err == nil && len(body.Choices) == 0:
		err = errors.New("the response has no choices")
	case err == nil && slices.Contains(abortReasons, body.Choices[0].FinishReason):
		err = fmt.Errorf("the response is incomplete: finish_reason is %q", body.Choices[0].FinishReason)
	case err == nil:
		choice := body.Choices[0]
		return Completion{Text: c.redactKey(choice.Message.Content), Truncated: choice.FinishReason == "length"}, nil
	}
	cause := strings.Join(strings.Fields(c.redactKey(err.Error())), " ")
	return Completion{}, fmt.Errorf("%s at %s: %.300s", c.config.Model, c.config.URL, cause)
}

// postRequest returns what it could decode of the response, even with an error.
func (c *Client) postRequest(ctx context.Context, fields map[string]any) (responseBody, error) {
	var body responseBody
	payload, err := json.Marshal(fields, jsonOptions)
	if err != nil {
		return body, err
	}
	request, err := retryablehttp.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(c.config.URL, "/")+"/chat/completions", payload)
	if err != nil {
		return body, err
	}
	request.Header.Set("Content-Type", "application/json")
	if c.apiKey != "" {
		request.Header.Set("Authorization", "Bearer "+c.apiKey)
	}
	response, err := c.httpClient.Do(request)
	if err != nil {
		return body, err
	}
	defer response.Body.Close()
	decoder := jsontext.NewDecoder(io.LimitReader(response.Body, maxResponseBytes), jsonOptions)
	value, err := decoder.ReadValue()
	if err == nil {
		err = json.Unmarshal(value, &body, jsonOptions)
	}
	switch {
	case response.StatusCode == http.StatusUnauthorized:
		// The endpoint's own message may quote a part of the key.
		return body, fmt.Errorf("401 Unauthorized; check the key in %s", cmp.Or(c.config.KeyVariable, DefaultKeyVariable))
	case response.StatusCode != http.StatusOK:
		return body, errors.New(strings.TrimSuffix(response.Status+": "+body.Error.Message, ": "))
	case err != nil:
		return body, fmt.Errorf("parsing response: %w", err)
	}
	return body, nil
}

// redactKey removes the API key from text that the endpoint returned.
func (c *Client) redactKey(text string) string {
	if c.apiKey == "" {
		return text
	}
	return strings.ReplaceAll(text, c.apiKey, "[key]")
}
