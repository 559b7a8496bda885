package hub

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settings are read from the same variables as in huggingface_hub.
type settings struct {
	cacheDir     string
	endpoint     *url.URL
	tokenPath    string
	token        string // set by [repo.updateSnapshot]
	offline      bool
	stallTimeout time.Duration // the longest wait for the next bytes of a response
}

func readSettings() (settings, error) {
	userHome, homeErr := os.UserHomeDir()
	getPath := func(variable, fallback string) string {
		value := os.Getenv(variable)
		if rest, ok := strings.CutPrefix(value, "~/"); ok {
			return filepath.Join(userHome, rest)
		}
		return cmp.Or(value, fallback)
	}
	home := getPath("HF_HOME", filepath.Join(getPath("XDG_CACHE_HOME", filepath.Join(userHome, ".cache")), "huggingface"))
	s := settings{
		cacheDir:     getPath("HF_HUB_CACHE", getPath("HUGGINGFACE_HUB_CACHE", filepath.Join(home, "hub"))),
		tokenPath:    getPath("HF_TOKEN_PATH", filepath.Join(home, "token")),
		offline:      slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv("HF_HUB_OFFLINE"))),
		stallTimeout: 30 * time.Second,
	}
	if homeErr != nil && !filepath.IsAbs(s.cacheDir) {
		return settings{}, errors.New("cannot locate the Hub cache without a home directory: set HF_HOME to an absolute path")
	}
	if value := os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"); value != "" {
		seconds, err := strconv.ParseFloat(value, 64)
		s.stallTimeout = time.Duration(seconds * float64(time.Second))
		if err != nil || s.stallTimeout <= 0 {
			return settings{}, fmt.Errorf("HF_HUB_DOWNLOAD_TIMEOUT=%q is not a positive number of seconds", value)
		}
	}
	var err error
	s.endpoint, err = url.Parse(strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"))
	if err != nil || s.endpoint.Host == "" || s.endpoint.Scheme != "https" && s.endpoint.Scheme != "http" {
		return settings{}, errors.New("HF_ENDPOINT is not an http:// or https:// URL")
	}
	return s, nil
}
