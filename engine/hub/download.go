package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
)

// A transfer downloads one file into the cache. The received bytes are kept on disk,
// so that a later process resumes from them.
type transfer struct {
	repo           *repo
	file           fileInfo
	fileURL, label string
	partial        *os.File // opened for appending
	received       int64    // the size of partial
}

// downloadBlob downloads the named file and, once its hash is verified, renames it to blob.
func (s *snapshot) downloadBlob(ctx context.Context, name, blob string) error {
	partial, err := os.OpenFile(blob+".incomplete", os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer partial.Close()
	route := "/" + s.repo.id + "/resolve/" + s.commit + "/" + name
	if s.repo.kind == "dataset" {
		route = "/datasets" + route
	}
	t := &transfer{
		repo: s.repo, file: s.files[name], partial: partial,
		fileURL: s.repo.settings.endpoint.String() + (&url.URL{Path: route}).EscapedPath(), label: path.Base(s.repo.id) + "/" + name,
	}
	if t.received, err = partial.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	maxReceived := t.received
	err = retry(ctx, func() (advanced bool, err error) {
		err = t.attemptDownload(ctx)
		advanced = t.received > maxReceived
		maxReceived = max(maxReceived, t.received)
		return advanced, err
	})
	if err != nil {
		return err
	}
	if err := partial.Sync(); err != nil {
		return err
	}
	return os.Rename(partial.Name(), blob)
}

func (t *transfer) attemptDownload(ctx context.Context) error {
	resumed := t.received > 0
	if t.received < t.file.Size {
		if err := t.receiveRemainder(ctx); err != nil {
			return err
		}
	}
	if ok, err := t.verifyHash(); ok || err != nil {
		return err
	}
	if err := t.discardPartial(); err != nil {
		return err
	}
	// The bytes from before the resumption may be the corrupt ones, so retry from offset 0.
	mismatch := t.repo.newRemoteError("sent a file that does not match the listed size %d and hash %s", t.file.Size, t.file.blobName())
	mismatch.transient = resumed
	return mismatch
}

// receiveRemainder appends the rest of the file.
func (t *transfer) receiveRemainder(ctx context.Context) error {
	response, err := t.repo.openURL(ctx, t.fileURL, t.received)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.received)) {
		if err := t.discardPartial(); err != nil {
			return err
		}
		if response.StatusCode == http.StatusPartialContent {
			return t.repo.newRemoteError("sent a Content-Range that does not start at the requested offset")
		}
	}
	t.repo.progress(t.label, t.received, t.file.Size)
	// Reading one extra byte detects a file that is too long.
	_, err = io.CopyBuffer(t, io.LimitReader(response.Body, t.file.Size-t.received+1), make([]byte, 1<<20))
	if err == nil && t.received < t.file.Size {
		return t.repo.newConnectionError(io.ErrUnexpectedEOF)
	}
	return err
}

func (t *transfer) Write(data []byte) (int, error) {
	n, err := t.partial.Write(data)
	t.received += int64(n)
	t.repo.progress(t.label, min(t.received, t.file.Size), t.file.Size)
	return n, err
}

func (t *transfer) discardPartial() error {
	t.received = 0
	return t.partial.Truncate(0)
}

// verifyHash checks an LFS file against its SHA-256, and any other against its Git hash.
func (t *transfer) verifyHash() (bool, error) {
	if t.received != t.file.Size {
		return false, nil
	}
	h := sha256.New()
	if t.file.SHA256 == "" {
		h = sha1.New()
		fmt.Fprintf(h, "blob %d\x00", t.file.Size)
	}
	if _, err := io.Copy(h, io.NewSectionReader(t.partial, 0, t.file.Size)); err != nil {
		return false, err
	}
	return hex.EncodeToString(h.Sum(nil)) == t.file.blobName(), nil
}
