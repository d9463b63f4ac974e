package config

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
)

// A Schedule is five cron fields, or @hourly, @every 10s and the like. It is in UTC unless it
// starts with CRON_TZ=Zone or TZ=Zone. The zero Schedule is unset.
type Schedule struct {
	text string
	cron cron.Schedule
}

// IsSet reports whether there is a schedule.
func (s Schedule) IsSet() bool { return s.cron != nil }

// Next returns the first time to run after the given one.
func (s Schedule) Next(after time.Time) time.Time { return s.cron.Next(after) }

func (s Schedule) String() string { return s.text }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Schedule) UnmarshalText(text []byte) (err error) {
	s.text = strings.Join(strings.Fields(string(text)), " ")
	if s.cron, err = parseSchedule(s.text); err != nil {
		return fmt.Errorf("%q is not a schedule: %w", text, err)
	}
	return nil
}

// parseSchedule guards the library, which panics on a zone with nothing after it, defaults to
// local time, rounds a short period up, and accepts dates that never come.
func parseSchedule(text string) (cron.Schedule, error) {
	zone, fields := "CRON_TZ=UTC", text
	if strings.HasPrefix(text, "CRON_TZ=") || strings.HasPrefix(text, "TZ=") {
		zone, fields, _ = strings.Cut(text, " ")
	}
	if fields == "" {
		return nil, errors.New("nothing follows the time zone")
	}
	if period, ok := strings.CutPrefix(fields, "@every "); ok {
		if d, err := time.ParseDuration(period); err == nil && d < time.Second {
			return nil, errors.New("the shortest period is 1s")
		}
	}
	schedule, err := cron.ParseStandard(zone + " " + fields)
	if err != nil {
		return nil, err
	}
	// The library looks five years ahead, which from here includes a leap day.
	if schedule.Next(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return nil, errors.New("that date never comes")
	}
	return schedule, nil
}
