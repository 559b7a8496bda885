package hub

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"io/fs"
	"os"
	"regexp"
)

const listingVersion = 1

var (
	blobNamePattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	nextPagePattern = regexp.MustCompile(`<([^>]+)>;\s*rel="next"`)
)

// A listing is the files of a commit, by path.
type listing map[string]fileInfo

// A fileInfo is an entry of a listing, as huggingface_hub stores it.
type fileInfo struct {
	Size    int64  `json:"size"`
	GitHash string `json:"blob_id"`
	SHA256  string `json:"lfs_sha256,omitempty"` // of LFS files only
	LFSSize int64  `json:"lfs_size,omitzero"`
	XetHash string `json:"xet_hash,omitempty"`
}

// blobName returns the hash under which the cache stores f.
func (f fileInfo) blobName() string { return cmp.Or(f.SHA256, f.GitHash) }

type listingFile struct {
	Version int     `json:"format_version"`
	Files   listing `json:"files"`
}

// fetchListing requests all pages of a commit's files from the Hub.
func (r *repo) fetchListing(ctx context.Context, commit string) (listing, error) {
	files := listing{}
	seen := map[string]bool{"": true}
	for requestURL := r.apiURL("tree/" + commit + "?recursive=true&expand=false"); !seen[requestURL]; {
		seen[requestURL] = true
		var page []struct {
			Type    string `json:"type"`
			Path    string `json:"path"`
			OID     string `json:"oid"`
			XetHash string `json:"xetHash"`
			Size    int64  `json:"size"`
			LFS     struct {
				OID  string `json:"oid"`
				Size int64  `json:"size"`
			} `json:"lfs"`
		}
		var next string
		err := retry(ctx, func() (_ bool, err error) {
			next, err = r.getJSON(ctx, requestURL, &page)
			return false, err
		})
		if err != nil {
			return nil, err
		}
		for _, e := range page {
			if e.Type == "file" {
				files[e.Path] = fileInfo{e.Size, e.OID, e.LFS.OID, e.LFS.Size, e.XetHash}
			}
		}
		requestURL = next
	}
	return files, nil
}

// readListing returns a commit's listing from the cache, or nil.
func (r *repo) readListing(commit string) listing {
	var stored listingFile
	data, _ := os.ReadFile(r.cachePath("trees", commit+".json"))
	if json.Unmarshal(data, &stored, jsonOptions) != nil || stored.Version != listingVersion || !stored.Files.hasAllHashes() {
		return nil
	}
	return stored.Files
}

// writeListing ignores errors, since a cache may be complete but read-only.
func (r *repo) writeListing(commit string, files listing) {
	if data, err := json.Marshal(listingFile{listingVersion, files}, jsonOptions); err == nil && files.hasAllHashes() {
		_ = writeFile(r.cachePath("trees", commit+".json"), data)
	}
}

// hasAllHashes reports whether every file has its hash. A gated repository may
// omit them, and such a listing is not cached.
func (l listing) hasAllHashes() bool {
	for _, f := range l {
		if !blobNamePattern.MatchString(f.blobName()) {
			return false
		}
	}
	return true
}

// listDirectory builds the listing of a snapshot that was cached without one.
func listDirectory(dir string) listing {
	files := listing{}
	root := os.DirFS(dir)
	_ = fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, _ error) error {
		if info, err := fs.Stat(root, name); err == nil && !info.IsDir() {
			files[name] = fileInfo{Size: info.Size()}
		}
		return nil
	})
	return files
}
