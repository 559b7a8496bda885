// Package hub fetches models and datasets from the Hugging Face Hub into the
// cache that it shares with Python's huggingface_hub.
//
// A source is a local path, which is returned as it is, or "owner/name" with an
// optional "@revision". If the Hub is unreachable, the cached copy is used.
package hub

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"sketchlab/engine/weights"
)

// A Progress receives the number of a file's bytes downloaded so far. It is called
// concurrently for several files, and not for those already in the cache.
type Progress func(file string, done, total int64)

// settingsFiles are the files of a model that are read, other than config.json and the weights.
var settingsFiles = []string{
	"generation_config.json", "preprocessor_config.json", "processor_config.json",
	"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
	"chat_template.jinja", "chat_template.json",
}

// Model returns a directory with the configuration, tokenizer, chat template and
// weights of source. progress may be nil.
func Model(ctx context.Context, source string, progress Progress) (dir string, err error) {
	if info, err := os.Stat(source); err == nil && !info.IsDir() {
		return "", fmt.Errorf("model %q is a file: give the directory that contains config.json", source)
	}
	return fetchSource(ctx, "model", source, progress, ensureModelFiles)
}

func ensureModelFiles(ctx context.Context, s *snapshot) error {
	if s.hasFile(weights.AdapterConfigName) {
		return weights.ErrAdapter
	}
	weightsName, err := weights.Select(s.hasFile)
	if err != nil {
		return err
	}
	configNames := []string{"config.json"}
	for _, name := range settingsFiles {
		// Offline they are optional, since Python caches only the files that it has loaded.
		if s.online && s.hasFile(name) {
			configNames = append(configNames, name)
		}
	}
	if err := s.ensureFiles(ctx, configNames...); err != nil {
		return err
	}
	if err := s.ensureFiles(ctx, weightsName); err != nil || !weights.IsIndex(weightsName) {
		return err
	}
	index, err := weights.ReadIndex(filepath.Join(s.dir, weightsName))
	if err != nil {
		return err
	}
	return s.ensureFiles(ctx, index.Shards()...)
}

// Dataset returns a directory with those files of source whose slash-separated
// paths keep accepts. It may also hold files downloaded earlier. progress may be nil.
func Dataset(ctx context.Context, source string, keep func(path string) bool, progress Progress) (dir string, err error) {
	return fetchSource(ctx, "dataset", source, progress, func(ctx context.Context, s *snapshot) error {
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(s.files)), func(name string) bool { return !keep(name) })
		if len(names) == 0 {
			return fmt.Errorf("none of its %d files matches the requested data", len(s.files))
		}
		return s.ensureFiles(ctx, names...)
	})
}

// A fileSelector calls [snapshot.ensureFiles] with the files that a caller needs.
type fileSelector func(context.Context, *snapshot) error

func fetchSource(ctx context.Context, kind, source string, progress Progress, selectFiles fileSelector) (string, error) {
	if _, err := os.Stat(source); err == nil {
		return source, nil
	}
	r, err := newRepo(kind, source, progress)
	var dir string
	if err == nil {
		dir, err = r.fetchSnapshot(ctx, selectFiles)
	}
	if err != nil {
		return "", fmt.Errorf("%s %q: %w", kind, source, err)
	}
	return dir, nil
}
