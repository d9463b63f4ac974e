package config

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Name is the name of a namespace or of one of our objects.
type Name string

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Name) UnmarshalText(text []byte) error {
	if len(validation.IsDNS1123Label(string(text))) > 0 {
		return fmt.Errorf("%q is not a name: use up to 63 lower-case letters, digits and hyphens", text)
	}
	*n = Name(text)
	return nil
}

// Names is a sorted set of names, written with commas or spaces between them.
type Names []Name

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Names) UnmarshalText(text []byte) error {
	fields := strings.FieldsFunc(string(text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	names := make(Names, len(fields))
	errs := make([]error, len(fields))
	for i, field := range fields {
		errs[i] = names[i].UnmarshalText([]byte(field))
	}
	slices.Sort(names)
	*n = slices.Compact(names)
	return errors.Join(errs...)
}

// Address is a host and port to listen on.
type Address string

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Address) UnmarshalText(text []byte) error {
	_, port, err := net.SplitHostPort(string(text))
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not an address such as :9443, 10.0.0.1:9443 or [::1]:9443", text)
	}
	*a = Address(text)
	return nil
}

func parseDuration(text string) (any, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return nil, fmt.Errorf("%q is not a duration such as 0s, 90s or 10m", text)
	}
	return d, nil
}

func parseBool(text string) (any, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return nil, fmt.Errorf("%q is neither true nor false", text)
}
