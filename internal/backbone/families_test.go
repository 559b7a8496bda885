package backbone_test

// The families import package backbone, so only an external test file can register them.
import _ "sketchlab/internal/backbone/families"
