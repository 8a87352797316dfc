package limit

import (
	"time"

	"gatehouse/internal/config"
)

// window is how much was used in the latest period, the oldest first. Use is
// kept in sixtieths of the period, each until a whole period after its end, so
// no period ever holds more than the limit.
type window struct {
	Buckets []bucket `json:"buckets"`
	total   int
}

type bucket struct {
	Until time.Time `json:"until"`
	Used  int       `json:"used"`
}

// expiry returns when a use at this moment stops counting.
func expiry(l *config.Limit, now time.Time) time.Time {
	year, month, day := now.UTC().Date()
	switch l.Calendar {
	case config.Day:
		return time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC)
	case config.Month:
		return time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC)
	}
	step := l.Every / 60
	return now.Truncate(step).Add(step + l.Every)
}

func (w *window) used(now time.Time) int {
	for len(w.Buckets) > 0 && !w.Buckets[0].Until.After(now) {
		w.total, w.Buckets = w.total-w.Buckets[0].Used, w.Buckets[1:]
	}
	return w.total
}

func (w *window) add(n int, until time.Time) {
	if w.total += n; len(w.Buckets) == 0 || w.Buckets[len(w.Buckets)-1].Until.Before(until) {
		w.Buckets = append(w.Buckets, bucket{Until: until})
	}
	w.Buckets[len(w.Buckets)-1].Used += n
}

// freeAt returns when the use will be under the limit.
func (w *window) freeAt(limit int) (at time.Time) {
	for left, i := w.total, 0; i < len(w.Buckets) && (left >= limit || i == 0); i++ {
		left, at = left-w.Buckets[i].Used, w.Buckets[i].Until
	}
	return at
}
