package expr

import (
	"errors"
	"math/big"
	"strconv"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a container image may have no zones of its own
)

// ParseDuration is time.ParseDuration, but also reads whole days, as in "30d".
func ParseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(n) * 24 * time.Hour
	}
	if err != nil {
		return 0, errors.New(`it is not a duration, such as "90m" or "30d"`)
	}
	return d, nil
}

// asTime reads a date or a time. One with no zone is in UTC.
func asTime(v any) (time.Time, error) {
	if t, ok := v.(time.Time); ok {
		return t, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04"} {
		if text := strings.Replace(v.(string), " ", "T", 1); len(text) < 64 {
			if t, err := time.Parse(layout, text); err == nil {
				return t, nil
			}
		}
	}
	return time.Time{}, errors.New("it is not a date such as 2030-01-31, or a time such as 2030-01-31T09:00:00Z")
}

// daysBetween has no sign, so that a range given backwards is no shorter.
func daysBetween(_ *run, v []any) (any, error) {
	from, err := asTime(v[0])
	if err != nil {
		return nil, err
	}
	to, err := asTime(v[1])
	days := big.NewRat(to.Unix()-from.Unix(), 24*60*60)
	return days.Abs(days), err
}

var zones sync.Map // name → *time.Location

func zone(name string) (*time.Location, error) {
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location), nil
	}
	place, err := time.LoadLocation(name)
	if err != nil || strings.Contains(name, ".") || strings.Contains(name, "//") {
		return nil, errors.New(`the time zone is not one such as "Europe/Paris"`)
	}
	zones.Store(name, place)
	return place, nil
}

func checkZone(v any) error {
	_, err := zone(v.(string))
	return err
}

func localTime(v []any) (time.Time, error) {
	t, err := asTime(v[0])
	if err != nil || len(v) == 1 {
		return t.UTC(), err
	}
	place, err := zone(v[1].(string))
	if err != nil {
		return t, err
	}
	return t.In(place), nil
}

func hour(_ *run, v []any) (any, error) {
	t, err := localTime(v)
	return whole(t.Hour()), err
}

func weekday(_ *run, v []any) (any, error) {
	t, err := localTime(v)
	return strings.ToLower(t.Weekday().String()), err
}
