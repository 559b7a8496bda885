// Package encoders holds the built-in encoder plugins, one in each directory.
package encoders
