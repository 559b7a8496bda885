package nn

import "sketchlab/engine"

// maxChunkLogits is the maximum number of logits that are materialized at once.
var maxChunkLogits = 48 << 20

// A LossTerm is one weighted term of the objective.
type LossTerm struct {
	// Weight multiplies the loss's gradient.
	Weight float32
	// Sum is the unweighted loss over all rows. Each run sets it.
	Sum float64
}

// Labels are the target tokens of a cross-entropy, one for each row.
type Labels struct {
	LossTerm
	IDs []int32
}

// A LogitTerm is X × Weightᵀ, which is added to the logits.
type LogitTerm struct {
	X      Value
	Weight *Param
}

// CrossEntropy adds a loss to the graph: the cross-entropy of labels and the logits x × headᵀ plus
// extraTerms. Logits are computed in chunks of rows, to bound their memory.
func CrossEntropy(x Value, head *Param, labels *Labels, extraTerms ...LogitTerm) {
	g := x.Graph()
	var pairs []Value
	for _, s := range append([]LogitTerm{{x, head}}, extraTerms...) {
		w := s.Weight.Value
		g.require(s.X.Cols() == w.Cols, "%s expects %d input columns, got %d", s.Weight.Name, w.Cols, s.X.Cols())
		g.require(w.Rows == head.Value.Rows, "%s outputs %d logits, expected %d", s.Weight.Name, w.Rows, head.Value.Rows)
		pairs = append(pairs, s.X, g.Param(s.Weight))
	}
	g.losses = append(g.losses, g.applyOp(crossEntropyOp{labels: labels, inputCount: len(pairs), maxLogits: maxChunkLogits}, 0, pairs...).node)
}

type crossEntropyOp struct {
	rowwiseOp
	labels                *Labels
	inputCount, maxLogits int
}

func (o crossEntropyOp) traits() opTraits {
	return opTraits{savedInputs: o.inputCount, accumulates: true}
}

func (o crossEntropyOp) scratchSize(inputs []*node) int {
	return o.rowsPerChunk(inputs[0].rows, inputs[1].rows) * inputs[1].rows
}

// rowsPerChunk returns the size of the fewest near-equal chunks of at most maxLogits logits.
func (o crossEntropyOp) rowsPerChunk(rows, vocabSize int) int {
	chunkCount := rows*vocabSize/o.maxLogits + 1
	return (rows + chunkCount - 1) / chunkCount
}

func (o crossEntropyOp) forward(c *opContext)  { o.computeLoss(c, nil) }
func (o crossEntropyOp) backward(c *opContext) { o.computeLoss(c, c.grads) }

func (o crossEntropyOp) computeLoss(c *opContext, grads []gradient) {
	rows, vocabSize := c.in[0].Rows, c.in[1].Rows
	size := o.rowsPerChunk(rows, vocabSize)
	o.labels.Sum = 0
	for start := 0; start < rows; start += size {
		end := min(start+size, rows)
		logits := c.scratch.View(0, end-start, vocabSize)
		var addend engine.Tensor
		for i := 0; i < o.inputCount; i += 2 {
			c.backend.MatMul(engine.MatMul{C: logits, Addend: addend, A: c.in[i].Slice(start, end), B: c.in[i+1], TransB: true})
			addend = logits
		}
		o.labels.Sum += c.backend.CrossEntropy(logits, o.labels.IDs[start:end], o.labels.Weight)
		for i := 0; i < len(grads); i += 2 {
			dx := grads[i]
			if dx.Exists() {
				dx.Tensor = dx.Slice(start, end)
			}
			c.backwardMatMul(dx, grads[i+1], logits, c.in[i].Slice(start, end), c.in[i+1])
		}
	}
}
