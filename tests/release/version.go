package main

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"
)

// checkVersion allows only what can stand unchanged as a chart's version, an image's tag and a label's value.
func checkVersion(text string) error {
	parsed, err := version.ParseSemantic(text)
	switch {
	case err != nil:
		return fmt.Errorf("version %q is not a semantic version, such as 1.2.3 or 1.2.3-rc.1", text)
	case strings.Contains(text, "+"):
		return fmt.Errorf("version %q has a +, which an image tag cannot hold", text)
	case parsed.String() != text:
		return fmt.Errorf("version %q must be written %q", text, parsed)
	case len(validation.IsValidLabelValue(text)) > 0:
		return fmt.Errorf("version %q goes in a label, so it must end in a letter or digit and have at most 63 characters", text)
	}
	return nil
}
