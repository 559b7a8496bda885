package jsonrow

import (
	jsonv1 "encoding/json"
	"testing"
)

// Scraped text is often truncated in the middle of an emoji.
func TestParseStringsKeepsTextAroundUnpairedSurrogate(t *testing.T) {
	for _, value := range []string{`"plain é"`, `"a\n\u00e9\ud83d\ude00"`, `"a\ud83d"`, `"a\ud83db"`, `"\ude00 and more"`, `"\ud83d\n"`, `"\ud83d\u0041"`} {
		var expected string
		if err := jsonv1.Unmarshal([]byte(value), &expected); err != nil {
			t.Fatal(err)
		}
		object, err := ParseObject([]byte(`{"text": [` + value + `]}`))
		if err != nil {
			t.Fatalf("%s: %v", value, err)
		}
		if got, err := ParseStrings(object["text"], true); err != nil || len(got) != 1 || got[0] != expected {
			t.Errorf("%s: got %q, %v, expected %q", value, got, err, expected)
		}
	}
}
