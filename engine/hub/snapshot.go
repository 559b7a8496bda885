package hub

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
)

const (
	parallelDownloads = 4
	lockPollInterval  = 100 * time.Millisecond
)

// A snapshot is the directory of one commit.
type snapshot struct {
	repo        *repo
	commit, dir string
	files       listing
	online      bool // missing files may be downloaded
}

func (s *snapshot) hasFile(name string) bool {
	_, ok := s.files[name]
	return ok
}

// ensureFiles downloads those of the named files that are not in the directory.
func (s *snapshot) ensureFiles(ctx context.Context, names ...string) error {
	var missing []string
	for _, name := range names {
		switch {
		case !s.hasFile(name):
			return fmt.Errorf("it has no file %q", name)
		case !isLocalPath(name):
			return fmt.Errorf("its file %q would be outside the cache", name)
		case hasSize(filepath.Join(s.dir, name), s.files[name].Size):
			continue
		case !s.online:
			return fmt.Errorf("%q is missing", name)
		case !blobNamePattern.MatchString(s.files[name].blobName()):
			return s.repo.newRemoteError("returned no hash for %q: %s", name, accessHint)
		}
		missing = append(missing, name)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for _, name := range missing {
		group.Go(func() error {
			if err := s.addFile(ctx, name); err != nil {
				return fmt.Errorf("fetching %q: %w", name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// addFile links a file to its blob, which it first downloads if necessary. It holds
// the lock that huggingface_hub takes for that blob.
func (s *snapshot) addFile(ctx context.Context, name string) error {
	f := s.files[name]
	link := filepath.Join(s.dir, name)
	blob := s.repo.cachePath("blobs", f.blobName())
	lock := flock.New(filepath.Join(s.repo.settings.cacheDir, ".locks", s.repo.dirName(), f.blobName()+".lock"), flock.SetPermissions(0o664))
	for _, path := range []string{link, blob, lock.Path()} {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
	}
	if _, err := lock.TryLockContext(ctx, lockPollInterval); err != nil {
		return err
	}
	defer lock.Close()
	if !hasSize(blob, f.Size) {
		if err := s.downloadBlob(ctx, name, blob); err != nil {
			return err
		}
	}
	if hasSize(link, f.Size) {
		return nil
	}
	target, err := filepath.Rel(filepath.Dir(link), blob)
	if err != nil {
		return err
	}
	_ = os.Remove(link) // a corrupt one, if any
	return os.Symlink(target, link)
}

func hasSize(path string, size int64) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() == size
}
