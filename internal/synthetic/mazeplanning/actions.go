package mazeplanning

import (
	"regexp"
	"strings"
)

// The actions.
const (
	goForward = "go forward" // to the next corner or junction, or to the goal
	turnLeft  = "turn left"
	turnRight = "turn right"
)

// A response lists each segment's actions between these tags, separated by commas.
const (
	actionsStartTag = "<actions>"
	actionsEndTag   = "</actions>"
)

var actionsPattern = regexp.MustCompile("(?s)" + actionsStartTag + "(.*?)" + actionsEndTag)

// parseActions returns the actions of all tagged lists in a text, in order.
func parseActions(text string) []string {
	var actions []string
	for _, match := range actionsPattern.FindAllStringSubmatch(text, -1) {
		actions = append(actions, splitActions(match[1])...)
	}
	return actions
}

func splitActions(list string) []string {
	var actions []string
	for field := range strings.SplitSeq(list, ",") {
		if action := strings.TrimSpace(field); action != "" {
			actions = append(actions, action)
		}
	}
	return actions
}

func joinActions(actions []string) string { return strings.Join(actions, ", ") }
