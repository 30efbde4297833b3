package cronjob

import (
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
)

// runs returns the latest scheduled time that has come and has had no Job,
// and the first still to come. Either may be zero. Earlier missed runs are skipped.
func runs(cronJob *batchv1.CronJob, now time.Time) (due, next time.Time, err error) {
	text := cronJob.Spec.Schedule
	if zone := cronJob.Spec.TimeZone; zone != nil {
		text = "CRON_TZ=" + *zone + " " + text
	}
	schedule, err := cron.ParseStandard(text)
	if err != nil {
		return due, next, err
	}
	since := cronJob.CreationTimestamp.Time
	if last := cronJob.Status.LastScheduleTime; last != nil {
		since = last.Time
	}
	since, now = since.Local(), now.Local()

	if every, ok := schedule.(cron.ConstantDelaySchedule); ok {
		since = since.Truncate(time.Second)
		latest := since.Add(max(now.Sub(since), 0).Truncate(every.Delay))
		if latest.After(since) {
			due = latest
		}
		return due, latest.Add(every.Delay), nil
	}
	// Looking back over ever longer spans finds the last run of a long outage without visiting each one.
	for span, from := time.Minute, now; due.IsZero() && from.After(since); span *= 2 {
		from = now.Add(-span)
		if from.Before(since) {
			from = since
		}
		for t := schedule.Next(from); !t.IsZero() && !t.After(now); t = schedule.Next(t) {
			due = t
		}
	}
	return due, schedule.Next(now), nil
}
