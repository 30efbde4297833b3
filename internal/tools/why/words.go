package why

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
)

func seconds[N int | int32 | int64](n N) time.Duration { return time.Duration(n) * time.Second }

func span(d time.Duration) string {
	switch {
	case d >= 2*time.Minute:
		return duration.HumanDuration(d)
	case d <= 0 || d%time.Second == 0: // the API's own times have no fraction
		return fmt.Sprintf("%d s", max(d, 0)/time.Second)
	}
	return timeline.Brief(d)
}

// listed names the first few.
func listed(names []string, conjunction string) string {
	const most = 3
	switch last := len(names) - 1; {
	case len(names) > most:
		return fmt.Sprintf("%s %s %d more", strings.Join(names[:most], ", "), conjunction, len(names)-most)
	case last > 0:
		return strings.Join(names[:last], ", ") + " " + conjunction + " " + names[last]
	}
	return strings.Join(names, "")
}

func inBrackets(text string) string {
	if text == "" {
		return ""
	}
	return " (" + text + ")"
}
