// Package losses holds the built-in latent losses, one in each directory, and the
// tests that they share.
package losses
