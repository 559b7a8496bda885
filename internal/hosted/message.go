package hosted

import (
	"encoding/base64"

	"sketchlab/engine/picture"
)

// A Role is the author of a message.
type Role string

// The roles of the Chat Completions API.
const (
	System    Role = "system"
	User      Role = "user"
	Assistant Role = "assistant"
)

// A Message is one turn of a conversation.
type Message struct {
	Role    Role `json:"role"`
	Content any  `json:"content"` // a string or a []contentPart
}

type contentPart = map[string]any

// NewTextMessage returns a message without images.
func NewTextMessage(role Role, text string) Message { return Message{role, text} }

// NewImageMessage returns a user message with an image, encoded as PNG, and then any texts.
func NewImageMessage(image *picture.RGB, texts ...string) Message {
	url := "data:image/png;base64," + base64.StdEncoding.EncodeToString(image.PNG())
	parts := []contentPart{{"type": "image_url", "image_url": contentPart{"url": url}}}
	for _, text := range texts {
		parts = append(parts, contentPart{"type": "text", "text": text})
	}
	return Message{User, parts}
}
