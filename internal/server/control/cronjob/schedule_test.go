package cronjob

import (
	"testing"
	"time"
	_ "time/tzdata"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/validate"
)

func TestRuns(t *testing.T) {
	created, now := time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC), time.Date(2024, 3, 31, 0, 10, 0, 0, time.UTC)
	const layout, never = "01-02 15:04", "01-01 00:00"
	for _, tt := range []struct{ schedule, zone, due, next string }{
		{"*/7 * * * *", "UTC", "03-31 00:07", "03-31 00:14"},
		{"0 9 * * 1-5", "UTC", "03-29 09:00", "04-01 09:00"},
		{"0 9 * * *", "Europe/Berlin", "03-30 08:00", "03-31 07:00"}, // summer time begins
		{"0 0 1 6 *", "UTC", never, "06-01 00:00"},
		{"0 0 30 2 *", "UTC", never, never},
		{"@every 7h", "UTC", "03-30 18:00", "03-31 01:00"},
	} {
		due, next, err := runs(&batchv1.CronJob{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created)},
			Spec:       batchv1.CronJobSpec{Schedule: tt.schedule, TimeZone: &tt.zone},
		}, now)
		if err != nil || due.UTC().Format(layout) != tt.due || next.UTC().Format(layout) != tt.next {
			t.Errorf("%s: got %v, %v, %v; want %s, %s", tt.schedule, due.UTC(), next.UTC(), err, tt.due, tt.next)
		}
	}
}

func FuzzRuns(f *testing.F) {
	for _, seed := range []string{
		"*/7 * * * *", "0 9 ? JAN-MAR mon,fri", "0 0 30 2 *", "@every 90s", "@weekly", "TZ=",
	} {
		f.Add(seed, uint32(86400))
	}
	f.Fuzz(func(t *testing.T, schedule string, age uint32) {
		now := time.Date(2024, 3, 31, 0, 10, 0, 0, time.UTC)
		created := now.Add(-time.Duration(age) * time.Second)
		cronJob := &batchv1.CronJob{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "default", Name: "report", CreationTimestamp: metav1.NewTime(created),
			},
			Spec: batchv1.CronJobSpec{Schedule: schedule},
		}
		for _, fault := range validate.Object(cronJob, nil) {
			if fault.Field == "spec.schedule" {
				return
			}
		}
		due, next, err := runs(cronJob, now)
		dueTooEarly, nextInPast := !due.IsZero() && !due.After(created), !next.IsZero() && !next.After(now)
		if err != nil || due.After(now) || dueTooEarly || nextInPast {
			t.Errorf("a valid schedule, from %v to %v, is due at %v and next at %v: %v", created, now, due, next, err)
		}
	})
}
