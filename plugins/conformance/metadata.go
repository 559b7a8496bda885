package conformance

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"sketchlab/plugins"
)

// A name must be a bare TOML key, and valid in a file name.
var validName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func checkInfo(info plugins.Info) error {
	switch {
	case !slices.Contains([]plugins.Kind{plugins.KindEncoder, plugins.KindLoss, plugins.KindDecoder}, info.Kind):
		return fmt.Errorf("kind is %q, expected encoder, loss or decoder", info.Kind)
	case !validName.MatchString(info.Name):
		return fmt.Errorf("name is %q, expected only letters, digits, - and _", info.Name)
	case info.Version == "":
		return errors.New("version is empty; set one, and change it whenever the plugin's results change")
	}
	return nil
}

func checkOptions(info plugins.Info) error {
	usedNames := []string{"plugin", "command", "sha256", "timeout"}
	if info.Kind == plugins.KindLoss {
		usedNames = append(usedNames, "weight")
	}
	for _, o := range info.Options {
		text, isText := o.Default.(string)
		switch {
		case !validName.MatchString(o.Name):
			return fmt.Errorf("option name %q is invalid; use only letters, digits, - and _", o.Name)
		case slices.Contains(usedNames, o.Name):
			return fmt.Errorf("option %s duplicates another option or a reserved key; rename it", o.Name)
		case o.Help == "":
			return fmt.Errorf("option %s has no help; add a one-line description", o.Name)
		case !isText && (o.Path || len(o.Choices) > 0):
			return fmt.Errorf("option %s is a path or has choices; its default must be a string", o.Name)
		case len(o.Choices) > 0 && !slices.Contains(o.Choices, text):
			return fmt.Errorf("option %s has the default %q; it must be one of its choices", o.Name, text)
		}
		usedNames = append(usedNames, o.Name)
	}
	return nil
}
