package loop

import (
	"io"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhenPassesRun(t *testing.T) {
	const ms = time.Millisecond
	for name, tt := range map[string]struct {
		pass func(q *Queue[string], n int) error
		want []time.Duration
	}{
		"adds during a pass merge into one more": {func(q *Queue[string], n int) error {
			if n == 1 {
				q.Add("key")
				q.Add("key")
				time.Sleep(ms)
			}
			return nil
		}, []time.Duration{0, ms}},
		"failures back off": {func(_ *Queue[string], n int) error {
			if n < 4 {
				return io.EOF
			}
			return nil
		}, []time.Duration{0, 5 * ms, 15 * ms, 35 * ms}},
		"the earliest deadline wins and its pass cancels the rest": {func(q *Queue[string], n int) error {
			if n == 1 {
				for _, wait := range []time.Duration{9 * ms, 2 * ms, 5 * ms} {
					q.AddAt("key", time.Now().Add(wait))
				}
			}
			return nil
		}, []time.Duration{0, 2 * ms}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var passes []time.Duration
			var q *Queue[string]
			start := time.Now()
			q = New(slog.New(slog.DiscardHandler), func(string) error {
				passes = append(passes, time.Since(start))
				return tt.pass(q, len(passes))
			})
			q.Add("key")
			go q.Run(t.Context())
			time.Sleep(time.Hour)
			synctest.Wait()
			if !slices.Equal(passes, tt.want) || len(q.entries) > 0 {
				t.Errorf("%s: passes at %v with %d keys left, want %v and none", name, passes, len(q.entries), tt.want)
			}
		})
	}
}
