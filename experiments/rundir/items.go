package rundir

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json/v2"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"sketchlab/engine/parallel"
	"sketchlab/engine/picture"
)

// An Item is what a report shows of one question of an eval.
type Item struct {
	ID        string
	Prompt    string
	Reference string // the correct answer, as text
	Images    []picture.Source
	Sketches  []picture.Source
}

// A StoredItem is an [Item] whose images are data URLs of thumbnails.
type StoredItem struct {
	ID        string   `json:"id"`
	Prompt    string   `json:"prompt"`
	Reference string   `json:"reference"`
	Images    []string `json:"pictures,omitempty"`
	Sketches  []string `json:"sketches,omitempty"`
}

const (
	maxThumbnailSize = 384 // the longest side of a stored image, in pixels
	maxLosslessSize  = 128 // up to this size JPEG blurs an image and saves few bytes
	itemBatchSize    = 8   // each item may hold a large image in memory
)

func (r *Reader) itemsPath(id string) string { return filepath.Join(r.Dir, "items", id+".jsonl") }

// HasItems reports whether an eval's items are stored.
func (r *Reader) HasItems(id string) bool { return fileExists(r.itemsPath(id)) }

// StoreItems stores the itemCount items of an eval, unless they are stored already. It calls
// getItem from several goroutines.
func (w *Writer) StoreItems(id string, itemCount int, getItem func(index int) (Item, error)) error {
	w.itemsMutex.Lock() // concurrent runs may store the same id
	defer w.itemsMutex.Unlock()
	if w.HasItems(id) {
		return nil
	}
	return writeFile(w.itemsPath(id), func(file io.Writer) error {
		for first := 0; first < itemCount; first += itemBatchSize {
			stored := make([]StoredItem, min(itemBatchSize, itemCount-first))
			err := parallel.ForEach(len(stored), func(i int) error {
				item, err := getItem(first + i)
				stored[i] = StoredItem{item.ID, item.Prompt, item.Reference, encodeThumbnails(item.Images), encodeThumbnails(item.Sketches)}
				return err
			})
			if err != nil {
				return err
			}
			for _, item := range stored {
				if err := encodeLine(file, item); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// ReadItems returns the stored items at the ascending indices. It returns fewer if the file
// is missing or short.
func (r *Reader) ReadItems(id string, indices []int) ([]StoredItem, error) {
	var items []StoredItem
	_, err := scanLines(r.itemsPath(id), func(index int, line []byte) error {
		if _, selected := slices.BinarySearch(indices, index); !selected {
			return nil
		}
		items = append(items, StoredItem{})
		return json.Unmarshal(line, &items[len(items)-1])
	})
	return items, err
}

// DigestItems returns a digest of the prompt and images of each stored item.
func (r *Reader) DigestItems(id string) ([][sha256.Size]byte, error) {
	var digests [][sha256.Size]byte
	_, err := scanLines(r.itemsPath(id), func(_ int, line []byte) error {
		var item StoredItem
		err := json.Unmarshal(line, &item)
		digests = append(digests, sha256.Sum256([]byte(item.Prompt+"\x00"+strings.Join(item.Images, "\x00"))))
		return err
	})
	return digests, err
}

// encodeThumbnails omits an image that cannot be decoded. The item's prediction holds the error.
func encodeThumbnails(sources []picture.Source) []string {
	var urls []string
	for _, source := range sources {
		if url, err := EncodeThumbnail(source); err == nil {
			urls = append(urls, url)
		}
	}
	return urls
}

// EncodeThumbnail returns a data URL of the image, at most 384 pixels on its longer side.
func EncodeThumbnail(source picture.Source) (string, error) {
	rgb, err := source.Decode()
	if err != nil {
		return "", err
	}
	size := max(rgb.Width, rgb.Height)
	if size > maxThumbnailSize {
		rgb = rgb.Resize(max(1, rgb.Width*maxThumbnailSize/size), max(1, rgb.Height*maxThumbnailSize/size), picture.Bilinear)
	}
	pixels := image.NewRGBA(image.Rect(0, 0, rgb.Width, rgb.Height))
	for i := range rgb.Width * rgb.Height {
		copy(pixels.Pix[4*i:], rgb.Pix[3*i:3*i+3])
		pixels.Pix[4*i+3] = 0xff
	}
	var data bytes.Buffer
	format := "jpeg"
	if size <= maxLosslessSize {
		format = "png"
		err = png.Encode(&data, pixels)
	} else {
		err = jpeg.Encode(&data, pixels, &jpeg.Options{Quality: 80})
	}
	return "data:image/" + format + ";base64," + base64.StdEncoding.EncodeToString(data.Bytes()), err
}
