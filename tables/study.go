// Package tables turns the scores of an experiment into a comparison that states
// which differences are significant.
//
// [Compare] takes a [Study] and estimates every score with a 95% interval, tests
// every difference and chooses the best point of each sweep. The resulting
// [Comparison] is written as text, Markdown, LaTeX, CSV or JSON.
package tables

// Options is the [table] section of an experiment file.
type Options struct {
	// Baseline names the row that the others are compared with.
	Baseline string `toml:"baseline,omitempty" json:"baseline,omitempty"`
	// Rows lists the rows to show, in order: variants, single points of a
	// sweep, or published methods. The default is all of them.
	Rows []string `toml:"rows,omitempty" json:"rows,omitempty"`
	// Columns lists the columns to show, in order: "EVAL" for an eval's
	// headline metrics, "EVAL/METRIC" for one metric, "EVAL/*" for all. The
	// default is every eval's headline metrics.
	Columns []string `toml:"columns,omitempty" json:"columns,omitempty"`
	// Settings lists keys, such as "decoder.tokens", to show beside the names.
	Settings []string `toml:"settings,omitempty" json:"settings,omitempty"`
	// ChooseBy names an eval that holds validation items. It chooses the best
	// point of each sweep instead of the validation loss.
	ChooseBy string `toml:"choose_by,omitempty" json:"choose_by,omitempty"`
	// Published is the path of a file for [ReadPublished].
	Published string `toml:"published,omitempty" json:"-" path:"true"`
}

// A Study is everything that a comparison is made from.
type Study struct {
	Name      string
	Options   Options
	Variants  []Variant
	Published []PublishedResult
	Notes     []string
	// ChooseByOverlap counts, for each other eval that has any, the items that also
	// occur in the eval Options.ChooseBy.
	ChooseByOverlap map[string]int
}

// Override replaces the study's baseline, rows, columns and published results
// with those that the options set.
func (s *Study) Override(options Options) (err error) {
	if options.Baseline != "" {
		s.Options.Baseline = options.Baseline
	}
	if options.Rows != nil {
		s.Options.Rows = options.Rows
	}
	if options.Columns != nil {
		s.Options.Columns = options.Columns
	}
	if options.Published != "" {
		s.Published, err = ReadPublished(options.Published)
	}
	return err
}

// A Variant is one row of a table: a set of settings, run with one seed or more.
type Variant struct {
	Name     string
	Group    string
	Sweep    string            // the name that the points of one sweep share; "" if not swept
	Point    map[string]string // the swept settings
	Settings map[string]string
	Notes    []string
	// Seedless is true if no seed affects the scores, so that one run suffices.
	Seedless bool
	// Inputs holds the fingerprints of the files and plugins that the variant read.
	Inputs map[Input]string
	// LossDefinition is equal for two variants only if their validation losses can be compared.
	LossDefinition string
	Runs           []Run
}

// An Input is a file or a plugin, as an experiment selects it.
type Input struct {
	Key      string // such as "data.source"
	Settings string // every setting that determines its content
}

// A Run is what one seed of a variant has produced so far.
type Run struct {
	Seed uint64
	// ValidationLoss is the next-token loss of the evaluated checkpoint. It is
	// nil if there is none that can rank the points of a sweep.
	ValidationLoss *float64
	Failed         bool // the last attempt ended in an error
	// TrainingRows has an element for each stage. It is nil unless all stages recorded theirs.
	TrainingRows []TrainingRows
	Curves       []Curve
	Results      []Result
}

// TrainingRows describes the distinct data rows that one stage trained on.
type TrainingRows struct {
	Count   int `json:"count"`            // rows that contributed to an update
	Skipped int `json:"skipped,omitzero"` // rows that were scheduled but skipped as bad rows
	// Digest is equal for two stages if and only if they trained on the same set of rows.
	Digest string `json:"digest"`
}

// Names of the curves that tables and reports read.
const (
	Loss           = "loss"
	TextLoss       = "text_loss"
	LatentLoss     = "latent_loss"
	TargetSpread   = "target_spread"
	ValidationLoss = "validation_text_loss"
)

// A Curve is one quantity logged during a stage of training.
type Curve struct {
	Stage, Name string
	Steps       []int
	Values      []float64
}

// A Result is one run's outcome on one eval.
type Result struct {
	Eval         string
	Intervention string // "" for none
	Items        string // identifies the items; only results on equal items are paired
	Scorer       string // identifies the rule, the extractor and their version
	Stale        bool   // the experiment would now give another result
	// InTraining and InValidation count the items that also occur in the run's own data.
	InTraining, InValidation int
	// Refused counts the items to which a hosted model gave no response. Such a result has no metrics.
	Refused int
	// Metrics has the primary metric first. It is empty if the result was
	// planned but is not stored yet.
	Metrics                            []Metric
	ResponseCount, Unparsed, Truncated int
	Latents                            *LatentStats // nil for a decoder without latents
	// Changed is nil without an intervention, and in results that older versions stored.
	Changed *ChangedItems
}

// ChangedItems measures an intervention on the clusters that have an item that it changes.
type ChangedItems struct {
	Count int `json:"count"` // of changed items
	// Clusters has the index in the eval of each cluster's first item, in ascending order.
	Clusters  []int    `json:"clusters,omitempty"`
	Metrics   []Metric `json:"measures,omitempty"`  // under the intervention
	Reference []Metric `json:"reference,omitempty"` // with the model's own latents
}

// A Metric is one metric of one run.
type Metric struct {
	Name     string  `json:"name"`
	Value    float64 `json:"value"`
	Max      float64 `json:"max"` // the upper bound of the scale: 100 for rates
	N        int     `json:"n"`
	Headline bool    `json:"headline,omitzero"` // shown by default
	// Influence has one term for each of C independent clusters of items, in an
	// order fixed by the items. The terms sum to 0, and the variance of Value
	// over samples of items is about C/(C−1) times the sum of their squares.
	Influence []float64 `json:"influence"`
}

// LatentStats describes the latent spans in the responses to one eval.
type LatentStats struct {
	Triggered int `json:"triggered"` // responses with a span
	Spans     int `json:"spans"`
	Steps     int `json:"steps"`  // in all spans together
	Forced    int `json:"forced"` // spans with a forced stop
	// Similarity is the mean cosine between two items' latents at the same step
	// of their first span. It is nil if fewer than two items have latents.
	Similarity *float64 `json:"similarity,omitempty"`
}
