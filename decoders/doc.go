// Package decoders holds the built-in decoder plugins, in its subdirectories, and the
// tests that compare them.
package decoders
