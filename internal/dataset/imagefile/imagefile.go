// Package imagefile provides the images of a dataset as lazy sources. An image is
// validated and hashed when its dataset is opened, and read again only to be decoded.
package imagefile

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"

	"sketchlab/engine/picture"
)

var (
	// ErrUnreadable marks a failure to read the bytes that an image had when its dataset was
	// opened. Unlike corrupt content, it may be transient, so it must not become a result.
	ErrUnreadable = errors.New("the image cannot be read")
	// ErrChanged reports that a file no longer has the bytes that were hashed.
	ErrChanged = errors.New("the file changed after it was opened")
)

// A Source is an encoded image in a file, or in a cell of one.
type Source struct {
	key      picture.Key
	location string
	read     func() ([]byte, error)
}

// New returns the image with the given key whose bytes read returns. location names it in errors.
func New(key picture.Key, location string, read func() ([]byte, error)) *Source {
	return &Source{key: key, location: location, read: read}
}

// NewAtPath returns the image with the given key in the file at path, without reading it.
func NewAtPath(key picture.Key, path string) *Source {
	return New(key, path, func() ([]byte, error) { return picture.ReadFile(path) })
}

// Open validates and hashes the image file at path.
func Open(path string) (*Source, error) {
	data, err := picture.ReadFile(path)
	if err != nil {
		return nil, err
	}
	key, err := ComputeKey(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return NewAtPath(key, path), nil
}

// Key returns the hash of the image's encoded bytes.
func (s *Source) Key() picture.Key { return s.key }

// Location returns the path of the image's file, or a description of its cell.
func (s *Source) Location() string { return s.location }

// Decode reads the image and composites it on white.
func (s *Source) Decode() (*picture.RGB, error) { return s.decodeWith(picture.Decode) }

func (s *Source) decodeWith(decode func([]byte) (*picture.RGB, error)) (*picture.RGB, error) {
	data, err := s.read()
	if err == nil && picture.Encoded(data).Key() != s.key {
		err = ErrChanged // features are cached under the key, so a wrong one would persist across runs
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %w", s.location, ErrUnreadable, err)
	}
	image, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.location, err)
	}
	return image, nil
}

// DropAlpha returns the image without its alpha channel, under a different key.
func (s *Source) DropAlpha() picture.Source { return opaqueSource{s} }

// RestoreAlpha undoes [Source.DropAlpha]. It returns any other source unchanged.
func RestoreAlpha(source picture.Source) picture.Source {
	if opaque, ok := source.(opaqueSource); ok {
		return opaque.original
	}
	return source
}

type opaqueSource struct{ original *Source }

func (o opaqueSource) Key() picture.Key { return sha256.Sum256(append(o.original.key[:], "opaque"...)) }

func (o opaqueSource) Decode() (*picture.RGB, error) {
	return o.original.decodeWith(picture.DecodeOpaque)
}

// ComputeKey validates the header of an encoded image, and returns its key.
func ComputeKey(data []byte) (picture.Key, error) {
	if err := picture.Check(data); err != nil {
		return picture.Key{}, err
	}
	return picture.Encoded(data).Key(), nil
}

// ListKeys returns the key of each source.
func ListKeys(sources []picture.Source) []picture.Key {
	keys := make([]picture.Key, len(sources))
	for i, source := range sources {
		keys[i] = source.Key()
	}
	return keys
}

// ResolvePath resolves imagePath relative to the directory of dataFile, unless it is absolute.
func ResolvePath(dataFile, imagePath string) string {
	if filepath.IsAbs(imagePath) {
		return imagePath
	}
	return filepath.Join(filepath.Dir(dataFile), imagePath)
}
