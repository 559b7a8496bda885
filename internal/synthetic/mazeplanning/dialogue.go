package mazeplanning

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"sketchlab/engine/picture"
	"sketchlab/internal/hosted"
	"sketchlab/internal/synthetic"
)

const (
	systemPrompt = `You solve a maze from its picture. An arrowhead marks the entrance and the way you face, and red marks the goal. You start just outside the entrance.
There are three actions: "go forward" moves to the next corner or junction, or to the goal; "turn left" and "turn right" turn 90 degrees on the spot.
In each reply, describe the next part of the route briefly. Then list its actions, 4 to 6 unless the goal is nearer, and end on "go forward", like this: <actions>go forward, turn left, go forward, go forward</actions>
Once your actions have reached the goal, reply "done" without any actions.`
	sketchPrompt   = "\nAfter each reply you are shown a sketch of the way so far."
	continuePrompt = "Go on." // the user's turn if there is no sketch

	defaultMaxSegments = 16

	// hostedImagePixels is the length of the longer side at which the paper sends every image.
	hostedImagePixels = 768
)

// dialogue implements [synthetic.Dialogue].
type dialogue struct{}

func (dialogue) Version() string { return "1" }

// Converse requests segments until one has no actions. The result is truncated if
// the limit on tokens or on segments ends it.
func (dialogue) Converse(ctx context.Context, client *hosted.Client, request synthetic.DialogueRequest) (hosted.Completion, error) {
	system := systemPrompt
	if request.Draw != nil {
		system += sketchPrompt
	}
	messages := []hosted.Message{
		hosted.NewTextMessage(hosted.System, system),
		hosted.NewImageMessage(resizeForHostedModel(request.Image), request.Prompt),
	}
	var transcript string
	for index := range cmp.Or(request.MaxSegments, defaultMaxSegments) {
		turn, err := client.Complete(ctx, messages, actionsEndTag)
		if err != nil || turn.Refusal != "" {
			return turn, err
		}
		text := cutFirstSegment(turn)
		transcript = strings.TrimSpace(transcript + "\n" + text)
		actions := parseActions(text)
		if len(actions) == 0 {
			return hosted.Completion{Text: transcript, Truncated: turn.Truncated}, nil
		}
		userTurn := hosted.NewTextMessage(hosted.User, continuePrompt)
		if request.Draw != nil {
			segment := synthetic.Segment{Text: text, TinyText: actionsStartTag + joinActions(actions) + actionsEndTag}
			sketch, err := request.Draw(ctx, segment)
			if err != nil {
				return hosted.Completion{}, fmt.Errorf("drawing segment %d: %w", index+1, err)
			}
			userTurn = hosted.NewImageMessage(resizeForHostedModel(sketch))
		}
		messages = append(messages, hosted.NewTextMessage(hosted.Assistant, text), userTurn)
	}
	return hosted.Completion{Text: transcript, Truncated: true}, nil
}

// cutFirstSegment returns a turn's text up to the end of its first list of actions. An
// endpoint omits the stop sequence, so the end tag is restored unless the turn is truncated.
func cutFirstSegment(turn hosted.Completion) string {
	description, rest, hasStartTag := strings.Cut(turn.Text, actionsStartTag)
	list, _, hasEndTag := strings.Cut(rest, actionsEndTag)
	if hasStartTag && (hasEndTag || !turn.Truncated) {
		return strings.TrimSpace(description + actionsStartTag + list + actionsEndTag)
	}
	return strings.TrimSpace(turn.Text)
}

func resizeForHostedModel(source *picture.RGB) *picture.RGB {
	longerSide := max(source.Width, source.Height)
	width := max(source.Width*hostedImagePixels/longerSide, 1)
	height := max(source.Height*hostedImagePixels/longerSide, 1)
	return source.Resize(width, height, picture.Bicubic)
}
