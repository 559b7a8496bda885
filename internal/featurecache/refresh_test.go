package featurecache

import (
	"errors"
	"testing"
)

func TestRefreshIndexesRecordsOfOtherCaches(t *testing.T) {
	dir := t.TempDir()
	var encoder countingEncoder
	var stores []*Store
	for range 2 {
		cache := New(dir, 1<<20)
		defer cache.Close()
		store, err := cache.OpenStore("counting", nil)
		if err != nil {
			t.Fatal(err)
		}
		stores = append(stores, store)
	}
	// The second round adds to shards that the other cache has already indexed.
	for _, end := range []int{10, 20} {
		var errs []error
		for i, s := range stores {
			_, err := s.Warm(&encoder, newPixelImages(end-10+5*i, end-5+5*i), Unpooled)
			errs = append(errs, err, s.cache.Sync())
		}
		for _, s := range stores {
			errs = append(errs, s.cache.Refresh())
			_, err := s.GetFeatures(&encoder, newPixelImages(0, end), Unpooled)
			errs = append(errs, err)
		}
		if err := errors.Join(errs...); err != nil || encoder.imageCount != end {
			t.Fatalf("%d images were encoded %d times: %v", end, encoder.imageCount, err)
		}
	}
}
