package mazeplanning

import (
	"context"
	"encoding/base64"
	"encoding/json/v2"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sketchlab/engine/picture"
	"sketchlab/internal/hosted"
	"sketchlab/internal/hosted/hostedtest"
	"sketchlab/internal/synthetic"
)

func newDialogueRequest(maxSegments int, draw synthetic.DrawFunc) synthetic.DialogueRequest {
	return synthetic.DialogueRequest{Prompt: "Plan.", Image: picture.New(48, 6), MaxSegments: maxSegments, Draw: draw}
}

// decodeRequestLevels returns the gray level of each image in the body of a request.
func decodeRequestLevels(t *testing.T, body string) []uint8 {
	t.Helper()
	var levels []uint8
	for _, match := range regexp.MustCompile(`data:image/png;base64,([^"]+)`).FindAllStringSubmatch(body, -1) {
		data, _ := base64.StdEncoding.DecodeString(match[1])
		decoded, err := picture.Decode(data)
		if err != nil || decoded.Width != hostedImagePixels {
			t.Fatalf("got the error %v, expected an image of width %d", err, hostedImagePixels)
		}
		levels = append(levels, decoded.Pix[0])
	}
	return levels
}

func TestConverseSendsSketchAfterEachSegment(t *testing.T) {
	var tinyTexts []string
	drawSketch := func(_ context.Context, segment synthetic.Segment) (*picture.RGB, error) {
		tinyTexts = append(tinyTexts, segment.TinyText)
		return newGrayImage(48, 6, uint8(len(tinyTexts))), nil
	}
	for _, test := range []struct {
		draw           synthetic.DrawFunc
		expectedLevels []uint8
	}{{drawSketch, []uint8{0, 1, 2}}, {nil, []uint8{0}}} {
		client, server := hostedtest.Start(t, hosted.Config{MaxTokens: 99},
			hostedtest.RespondWithText("In. <actions>go forward, turn left", "stop"),
			hostedtest.RespondWithText("<actions>go forward</actions> and, past the stop, <actions>turn right</actions>", "stop"),
			hostedtest.RespondWithText("done", "stop"))
		completion, err := dialogue{}.Converse(t.Context(), client, newDialogueRequest(0, test.draw))
		expected := hosted.Completion{Text: "In. <actions>go forward, turn left</actions>\n<actions>go forward</actions>\ndone"}
		if err != nil || completion != expected {
			t.Fatalf("got %+v, %v; expected %+v", completion, err, expected)
		}
		lastBody := server.Requests()[2].Body
		var request struct {
			Messages    []struct{ Role string }
			Stop        []string
			Temperature *float64
			MaxTokens   int `json:"max_completion_tokens"`
		}
		if err := json.Unmarshal([]byte(lastBody), &request, json.MatchCaseInsensitiveNames(true)); err != nil {
			t.Fatal(err)
		}
		const expectedRequest = "[{system} {user} {assistant} {user} {assistant} {user}] [</actions>] 0 99\n"
		if actual := fmt.Sprintln(request.Messages, request.Stop, *request.Temperature, request.MaxTokens); actual != expectedRequest {
			t.Errorf("got the request %s, expected %s", actual, expectedRequest)
		}
		if levels := decodeRequestLevels(t, lastBody); !slices.Equal(levels, test.expectedLevels) {
			t.Errorf("got the gray levels %v, expected %v", levels, test.expectedLevels)
		}
	}
	if expected := []string{"<actions>go forward, turn left</actions>", "<actions>go forward</actions>"}; !slices.Equal(tinyTexts, expected) {
		t.Errorf("got the segments %q, expected %q", tinyTexts, expected)
	}
}

func TestConverseIsTruncatedAtLimits(t *testing.T) {
	for finishReason, actionCount := range map[string]int{"stop": 3, "length": 0} {
		client, server := hostedtest.Start(t, hosted.Config{Reasoning: true}, hostedtest.RespondWithText("<actions>go forward", finishReason))
		completion, err := dialogue{}.Converse(t.Context(), client, newDialogueRequest(3, nil))
		if err != nil || !completion.Truncated || len(parseActions(completion.Text)) != actionCount || len(server.Requests()) != max(actionCount, 1) {
			t.Errorf("%s: got %+v, %v; expected a truncated text with %d actions", finishReason, completion, err, actionCount)
		}
		if body := server.Requests()[0].Body; strings.Contains(body, `"temperature"`) || strings.Contains(body, `"stop"`) {
			t.Error("a reasoning model was sent a temperature or a stop sequence")
		}
	}
}

func TestRefusalDiscardsEarlierSegments(t *testing.T) {
	client, server := hostedtest.Start(t, hosted.Config{},
		hostedtest.RespondWithText("<actions>go forward</actions>", "stop"), hostedtest.RespondWithText("<actions>turn left", "content_filter"))
	completion, err := dialogue{}.Converse(t.Context(), client, newDialogueRequest(0, nil))
	if expected := (hosted.Completion{Refusal: "content_filter"}); err != nil || completion != expected || len(server.Requests()) != 2 {
		t.Errorf("got %+v, %v after %d requests; expected %+v after 2", completion, err, len(server.Requests()), expected)
	}
}
