package models

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"sketchlab/engine/picture"
)

const (
	processorName    = "processor_config.json"    // transformers 5 nests the settings here
	preprocessorName = "preprocessor_config.json" // and transformers 4 writes them here
)

// An ImageProcessor holds the preprocessing settings that all towers have.
type ImageProcessor struct {
	Resize        bool       `json:"do_resize"`
	Size          ImageSize  `json:"size"`
	Resample      int        `json:"resample"`
	Crop          bool       `json:"do_center_crop"`
	CropSize      ImageSize  `json:"crop_size"`
	Rescale       bool       `json:"do_rescale"`
	RescaleFactor float32    `json:"rescale_factor"`
	Normalize     bool       `json:"do_normalize"`
	Mean          [3]float32 `json:"image_mean"`
	Std           [3]float32 `json:"image_std"`

	// Settings holds all keys, including those of a single architecture.
	Settings Settings `json:"-"`
	// Filter is the filter that Resample selects.
	Filter        picture.Filter `json:"-"`
	normalization picture.Normalization
}

// Pillow's codes for its resampling filters.
const (
	ResampleLanczos  = 1
	ResampleBilinear = 2
	ResampleBicubic  = 3
)

// Common means and standard deviations. The standard ones map pixel values to ±1.
var (
	StandardMean = [3]float32{0.5, 0.5, 0.5}
	StandardStd  = [3]float32{0.5, 0.5, 0.5}
	clipMean     = [3]float32{0.48145466, 0.4578275, 0.40821073}
	clipStd      = [3]float32{0.26862954, 0.26130258, 0.27577711}
)

// An ImageSize is a size in any of the forms that transformers accepts.
type ImageSize struct {
	Height       int `json:"height"`
	Width        int `json:"width"`
	ShortestEdge int `json:"shortest_edge"`
	LongestEdge  int `json:"longest_edge"`
}

// UnmarshalJSON replaces all fields of s. A bare number is the shortest edge.
func (s *ImageSize) UnmarshalJSON(data []byte) error {
	type fields ImageSize
	if string(data) == "null" {
		return nil
	}
	*s = ImageSize{}
	if data[0] == '{' {
		return json.Unmarshal(data, (*fields)(s), configOptions)
	}
	return json.Unmarshal(data, &s.ShortestEdge, configOptions)
}

// isSquare reports whether s, as a crop size, is side × side.
func (s ImageSize) isSquare(side int) bool {
	return s == ImageSize{Height: side, Width: side} || s == ImageSize{ShortestEdge: side}
}

// readProcessor reads the image processor's settings over the defaults in p.
func (f *Folder) readProcessor(p ImageProcessor) (*ImageProcessor, error) {
	var err error
	if p.Settings, err = f.readProcessorSettings(); err != nil {
		return nil, err
	}
	p.Resize, p.Rescale, p.Normalize = true, true, true
	p.RescaleFactor = 1.0 / 255
	if err := p.Settings.Decode(&p); err != nil {
		return nil, err
	}
	if !p.Resize {
		return nil, p.Settings.Errorf("do_resize = false is not supported")
	}
	if p.Filter, err = picture.FilterFromPIL(p.Resample); err != nil {
		return nil, p.Settings.Errorf("%w", err)
	}
	p.normalization = picture.Normalization{Scale: 1, Std: [3]float32{1, 1, 1}}
	if p.Rescale {
		p.normalization.Scale = p.RescaleFactor
	}
	if p.Normalize {
		p.normalization.Mean, p.normalization.Std = p.Mean, p.Std
	}
	if std := p.normalization.Std; min(std[0], std[1], std[2]) <= 0 {
		return nil, p.Settings.Errorf("image_std must be three positive numbers, not %v", std)
	}
	return &p, nil
}

func (f *Folder) readProcessorSettings() (Settings, error) {
	outer := f.Config // a tiny model has no other file
	if f.Weights != nil {
		var err error
		if outer, err = ReadSettings(filepath.Join(f.Dir, processorName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Settings{}, err
		}
	}
	if settings, nested := outer.Section("image_processor"); nested {
		return settings, nil
	}
	settings, err := ReadSettings(filepath.Join(f.Dir, preprocessorName))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s has no image processor settings; copy %s or %s from the base model, or save the training's processor there with save_pretrained", f.Dir, preprocessorName, processorName)
	}
	return settings, err
}
