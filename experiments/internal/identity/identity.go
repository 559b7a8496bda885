// Package identity computes the content hashes that name stored results.
package identity

import (
	"crypto/sha256"
	jsonv1 "encoding/json"
	"encoding/json/v2"
	"fmt"
)

// revision is part of every identity. Increment it when a change to the engine or the
// host alters results, so that earlier results are not reused.
const revision = 1

// Hash returns a digest of plain data. It panics if a part cannot be marshaled as JSON.
func Hash(parts ...any) string {
	// Stored identities are hashes of the v1 encoding.
	encoded, err := json.Marshal([]any{revision, parts}, jsonv1.DefaultOptionsV1())
	if err != nil {
		panic(err)
	}
	sum := sha256.Sum256(encoded)
	return fmt.Sprintf("%x", sum[:10])
}
