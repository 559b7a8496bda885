package hub

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

// revalidationTimeout bounds the single request for a newer commit when the files are cached.
const revalidationTimeout = 10 * time.Second

var (
	repoIDPattern = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// A repo is one revision of a repository on the Hub. Its directory in the cache holds
//
//	blobs/HASH              each file's content
//	snapshots/COMMIT/PATH   links to the blobs
//	trees/COMMIT.json       the commit's listing
//	refs/REVISION           the commit that a branch or tag last resolved to
type repo struct {
	settings           settings
	kind, id, revision string
	progress           Progress
}

func newRepo(kind, source string, progress Progress) (*repo, error) {
	id, revision, pinned := strings.Cut(source, "@")
	if !pinned {
		revision = "main"
	}
	switch {
	case !repoIDPattern.MatchString(id) || strings.Contains(id, "--") || strings.Contains(id, ".."):
		return nil, errors.New("no such directory, and not a Hub ID of the form owner/name or owner/name@revision")
	case !isLocalPath(revision):
		return nil, fmt.Errorf("%q is not a branch, tag or commit", revision)
	}
	if progress == nil {
		progress = func(string, int64, int64) {}
	}
	s, err := readSettings()
	return &repo{s, kind, id, revision, progress}, err
}

// isLocalPath reports whether name is a clean relative path below any directory that it is joined to.
func isLocalPath(name string) bool {
	return filepath.IsLocal(name) && filepath.Clean(name) == name && name != "."
}

func (r *repo) dirName() string { return r.kind + "s--" + strings.ReplaceAll(r.id, "/", "--") }

// cachePath returns a path in r's directory of the cache.
func (r *repo) cachePath(elements ...string) string {
	return filepath.Join(r.settings.cacheDir, r.dirName(), filepath.Join(elements...))
}

func (r *repo) apiURL(route string) string {
	return fmt.Sprintf("%s/api/%ss/%s/%s", r.settings.endpoint, r.kind, r.id, route)
}

// fetchSnapshot returns the directory of a snapshot that holds the selected files.
func (r *repo) fetchSnapshot(ctx context.Context, selectFiles fileSelector) (string, error) {
	cachedDir, cacheErr := r.findCachedSnapshot(ctx, selectFiles)
	if r.settings.offline {
		if cacheErr != nil {
			return "", fmt.Errorf("HF_HUB_OFFLINE is set, and %w", cacheErr)
		}
		return cachedDir, nil
	}
	dir, err := r.updateSnapshot(ctx, selectFiles, cacheErr == nil)
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if _, remote := errors.AsType[*remoteError](err); remote && cacheErr == nil {
		return cachedDir, nil
	}
	return dir, err
}

// findCachedSnapshot is [repo.fetchSnapshot] without network access.
func (r *repo) findCachedSnapshot(ctx context.Context, selectFiles fileSelector) (string, error) {
	commit := r.readCachedCommit()
	s := &snapshot{repo: r, commit: commit, dir: r.cachePath("snapshots", commit)}
	if _, err := os.Stat(s.dir); err != nil || !commitPattern.MatchString(commit) {
		return "", fmt.Errorf("it is neither a directory nor in the cache at %s", r.settings.cacheDir)
	}
	s.files = r.readListing(commit)
	if s.files == nil {
		s.files = listDirectory(s.dir)
	}
	if err := selectFiles(ctx, s); err != nil {
		return "", fmt.Errorf("the cached copy is incomplete: %w", err)
	}
	return s.dir, nil
}

func (r *repo) readCachedCommit() string {
	if commitPattern.MatchString(r.revision) {
		return r.revision
	}
	ref, _ := os.ReadFile(r.cachePath("refs", r.revision))
	return strings.TrimSpace(string(ref))
}

// updateSnapshot resolves the revision on the Hub and downloads the selected files that are not cached.
func (r *repo) updateSnapshot(ctx context.Context, selectFiles fileSelector, isCached bool) (string, error) {
	r.settings.token = r.settings.findToken(ctx)
	commit, err := r.resolveRevision(ctx, isCached)
	if err != nil {
		return "", err
	}
	s := &snapshot{repo: r, commit: commit, dir: r.cachePath("snapshots", commit), online: true}
	s.files = r.readListing(commit)
	if s.files == nil {
		if s.files, err = r.fetchListing(ctx, commit); err != nil {
			return "", err
		}
		r.writeListing(commit, s.files)
	}
	if err := selectFiles(ctx, s); err != nil {
		return "", err
	}
	// The ref is written last, so an interrupted update leaves the older copy in use.
	if r.readCachedCommit() != commit {
		err = writeFile(r.cachePath("refs", r.revision), []byte(commit))
	}
	return s.dir, err
}

// resolveRevision returns the commit that r's revision names.
func (r *repo) resolveRevision(ctx context.Context, isCached bool) (string, error) {
	if commitPattern.MatchString(r.revision) {
		return r.revision, nil
	}
	var info struct {
		Commit string `json:"sha"`
	}
	requestCommit := func(ctx context.Context) error {
		_, err := r.getJSON(ctx, r.apiURL("revision/"+url.PathEscape(r.revision)), &info)
		if err == nil && !commitPattern.MatchString(info.Commit) {
			return r.newRemoteError("returned no valid commit hash for revision %q", r.revision)
		}
		return err
	}
	var err error
	if isCached {
		timeoutCtx, cancel := context.WithTimeout(ctx, revalidationTimeout)
		defer cancel()
		err = requestCommit(timeoutCtx)
	} else {
		err = retry(ctx, func() (bool, error) { return false, requestCommit(ctx) })
	}
	return info.Commit, err
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o666)
}
