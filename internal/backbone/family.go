package backbone

import (
	"maps"
	"slices"

	"sketchlab/core"
	"sketchlab/engine/models"
	"sketchlab/engine/nn"
	"sketchlab/engine/picture"
	"sketchlab/plugins"
)

// A Family is one architecture. Its package calls [Register] from init, and package
// families imports it.
type Family interface {
	Info() FamilyInfo
	// ReadLanguageConfig reads no weights.
	ReadLanguageConfig(*models.Folder) (models.LanguageConfig, error)
	// LoadVision loads the tower and the connector.
	LoadVision(*Loader) (Vision, error)
}

// FamilyInfo holds the constants of a [Family].
type FamilyInfo struct {
	// ModelTypes lists the values of model_type that select the family.
	ModelTypes []string
	// NeedsTower and DynamicResolution are as in [Summary].
	NeedsTower, DynamicResolution bool
	// BidirectionalImageAttention lets all tokens of an image attend to one another.
	BidirectionalImageAttention bool

	// ImageToken is the token whose embedding an image's features replace.
	ImageToken string
	// TemplateToken is what the chat template writes for an image, if not ImageToken.
	TemplateToken string
	// ImageStart and ImageEnd delimit a generated image. Without them, the family generates none.
	ImageStart, ImageEnd string

	// LanguagePrefix and ConnectorPrefix replace "model." and "connector." in the module
	// names of transformers 5, which PEFT uses. They are empty if the names are equal.
	LanguagePrefix, ConnectorPrefix string
}

// Vision holds the parts of a backbone that read images.
type Vision struct {
	// Encoder is nil for a text-only model without a tower.
	Encoder   ImageEncoder
	Connector core.Connector
	// Norms are the connector's. The first sets [Backbone.LatentSize].
	Norms []*models.Norm
	// NonlinearProjection enables [plugins.Targets.Projected].
	NonlinearProjection bool
	// ConnectorModules names the modules under "connector." if it has several.
	ConnectorModules []string
	// TowerParams are written by the export of a [Builtin], which has no stored tower.
	TowerParams []*nn.Param
}

// An ImageEncoder is a family's image processor and frozen tower.
type ImageEncoder interface {
	// ResolveLimits returns the effective limits, given the user's.
	ResolveLimits(ImageLimits) (ImageLimits, error)
	Encode([]*picture.RGB, ImageLimits) ([]plugins.Features, error)
	// InferShape returns the token count and the grid that Encode would give an image.
	InferShape(*picture.RGB, ImageLimits) (int, plugins.Grid, error)
	Fingerprint() (string, error)
}

// An ImageExpander is an [ImageEncoder] that writes more than the image token for an image.
type ImageExpander interface {
	// ExpandImage splits an image's features into views, and returns the prompt text
	// that represents it, with one image token for each view.
	ExpandImage(plugins.Features) (text string, views []plugins.Features)
}

// A ProcessorExporter is an [ImageEncoder] whose limits transformers can apply too.
type ProcessorExporter interface {
	// ExportLimits returns the keys to set in the image processor's config.
	ExportLimits(ImageLimits) map[string]any
}

// A Builtin is a model that has no files, and seeded weights.
type Builtin struct {
	// Folder has the tower's config, and the Type that selects the family.
	Folder   *models.Folder
	Language models.LanguageConfig
	// Files holds the contents of a model directory, except for the weights.
	Files map[string][]byte
	// Identity describes the model's options, for [Fingerprint].
	Identity string
}

var (
	families = map[string]Family{} // by model_type
	builtins = map[string]func(Config) (*Builtin, error){}
	// composedFamily connects a language model to [Config.Tower].
	composedFamily Family
)

// Register adds a family. It panics if one of its model types is taken.
func Register(family Family) {
	info := family.Info()
	for _, modelType := range info.ModelTypes {
		if families[modelType] != nil {
			panic("backbone: duplicate model_type " + modelType)
		}
		families[modelType] = family
	}
	if info.NeedsTower {
		composedFamily = family
	}
}

// RegisterBuiltin makes source a valid [Config.Source].
func RegisterBuiltin(source string, build func(Config) (*Builtin, error)) { builtins[source] = build }

func listModelTypes() []string { return slices.Sorted(maps.Keys(families)) }
