package backbone

import (
	"fmt"

	"sketchlab/engine"
	"sketchlab/engine/models"
)

// A Loader provides what a [Family] needs to load its tower and its connector.
type Loader struct {
	Config Config
	Folder *models.Folder
	// TowerBackend runs the tower, and HiddenSize is the language model's.
	TowerBackend engine.Backend
	HiddenSize   int

	backbone  *Backbone
	connector *models.Source
}

// FindConnector returns the source of the connector's weights. They are stored under the
// first of prefixes that has the named tensor. With no prefixes, they are newly initialized.
func (l *Loader) FindConnector(tensor string, prefixes ...string) models.Source {
	l.connector = new(l.backbone.findWeights(connectorPrefix, tensor, prefixes...))
	return l.connector.In("connector")
}

// RequireTokens returns an error unless the tokenizer has all of tokens. It marks them
// as special, so that user text cannot produce them.
func (l *Loader) RequireTokens(tokens ...string) error {
	for _, token := range tokens {
		if _, ok := l.backbone.Tokenizer.ID(token); !ok {
			return fmt.Errorf("%s: tokenizer.json has no token %s for images", l.Folder.Dir, token)
		}
		l.backbone.Tokenizer.AddSpecial(token)
	}
	return nil
}
