// Package parity holds the tests that compare whole models with transformers.
//
// They read the small checkpoints in testdata/models, which
// scripts/golden/models.py writes along with the expected results.
package parity
