package tables

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A PublishedResult is a score that someone published, as opposed to one measured here.
type PublishedResult struct {
	Variant string  `json:"variant"`
	Group   string  `json:"group,omitempty"`
	Eval    string  `json:"eval"`
	Metric  string  `json:"metric,omitempty"` // "" for the eval's primary metric
	Value   float64 `json:"value"`
	Source  string  `json:"source,omitempty"`
}

var (
	requiredColumns  = []string{"variant", "eval", "value"}
	publishedColumns = []string{"variant", "eval", "value", "metric", "group", "source"}
)

// ReadPublished reads a CSV file with one result per row. The columns variant,
// eval and value are required; metric, group and source are optional. A row
// whose value is empty or a dash is left out.
func ReadPublished(path string) ([]PublishedResult, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading published results: %w", err)
	}
	defer file.Close()
	results, err := parsePublished(transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return results, nil
}

func parsePublished(text io.Reader) ([]PublishedResult, error) {
	reader := csv.NewReader(text)
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = true
	var header []string
	var results []PublishedResult
	seen := map[[3]string]int{}
	for {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		line, _ := reader.FieldPos(0)
		record = trimRecord(record)
		if len(record) == 0 {
			continue
		}
		if header == nil {
			if header, err = parseHeader(record); err != nil {
				return nil, fmt.Errorf("line %d: %w", line, err)
			}
			continue
		}
		result, ok, err := parsePublishedRecord(header, record)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		} else if !ok {
			continue
		}
		key := [3]string{result.Variant, result.Eval, result.Metric}
		if first, repeated := seen[key]; repeated {
			return nil, fmt.Errorf("line %d: %q already has a result for eval %q and metric %q on line %d", line, result.Variant, result.Eval, result.Metric, first)
		}
		seen[key] = line
		results = append(results, result)
	}
	if len(results) == 0 {
		return nil, errors.New("the file has no published results")
	}
	return results, nil
}

// trimRecord drops the spaces around cells and the empty cells at the end.
func trimRecord(record []string) []string {
	for i, cell := range record {
		record[i] = strings.TrimSpace(cell)
	}
	for len(record) > 0 && record[len(record)-1] == "" {
		record = record[:len(record)-1]
	}
	return record
}

func parseHeader(record []string) ([]string, error) {
	var header []string
	for _, cell := range record {
		name := strings.ToLower(cell)
		if !slices.Contains(publishedColumns, name) {
			return nil, fmt.Errorf("unknown column %q; the valid columns, separated by commas, are: %s",
				cell, strings.Join(publishedColumns, ", "))
		}
		if slices.Contains(header, name) {
			return nil, fmt.Errorf("column %q appears twice", name)
		}
		header = append(header, name)
	}
	for _, name := range requiredColumns {
		if !slices.Contains(header, name) {
			return nil, fmt.Errorf("the header has no column %q", name)
		}
	}
	return header, nil
}

// parsePublishedRecord reports false for a row whose value is empty or a dash.
func parsePublishedRecord(header, record []string) (PublishedResult, bool, error) {
	if len(record) > len(header) {
		return PublishedResult{}, false, fmt.Errorf("%d cells, but the header has %d", len(record), len(header))
	}
	cells := map[string]string{}
	for i, cell := range record {
		if strings.ContainsRune(cell, '\uFFFD') {
			return PublishedResult{}, false, fmt.Errorf("%q is not UTF-8; save the file as UTF-8", cell)
		}
		cells[header[i]] = cell
	}
	if cells["variant"] == "" || cells["eval"] == "" {
		return PublishedResult{}, false, fmt.Errorf("variant=%q, eval=%q; both must be non-empty", cells["variant"], cells["eval"])
	}
	if strings.Trim(cells["value"], "-–—") == "" {
		return PublishedResult{}, false, nil
	}
	value, err := strconv.ParseFloat(cells["value"], 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return PublishedResult{}, false, fmt.Errorf("value %q is not a plain number such as 66.0", cells["value"])
	}
	return PublishedResult{
		Variant: cells["variant"], Group: cells["group"], Eval: cells["eval"],
		Metric: cells["metric"], Value: value, Source: cells["source"],
	}, true, nil
}
