package why

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/text"
)

type logChoice int

const (
	noLog logChoice = iota
	currentLog
	previousLog
)

const (
	logLines   = 5
	logBytes   = 64 << 10
	quoteRunes = 240
)

// addPodText fetches the findings' logs, and makes all that pods wrote fit to show.
func (c *Cluster) addPodText(ctx context.Context, s *snapshot, findings []Finding) {
	var running sync.WaitGroup
	for i := range findings {
		if f := &findings[i]; f.pod != nil {
			running.Go(func() { c.addTextOf(ctx, s, f) })
		}
	}
	running.Wait()
}

func (c *Cluster) addTextOf(ctx context.Context, s *snapshot, f *Finding) {
	log := c.readLog(ctx, f)
	if log == "" && !slices.ContainsFunc(f.Evidence, func(e Evidence) bool { return e.Quote != "" }) {
		return
	}
	secrets, known := c.secretsOf(ctx, f.pod)
	if !known {
		s.addNote("What %s wrote is withheld, because its Secrets cannot be read and so cannot be masked.", f.pod.Name)
	}
	for i := range f.Evidence {
		if e := &f.Evidence[i]; known {
			e.Quote = clip(strings.Join(strings.Fields(secrets.Mask(e.Quote)), " "))
		} else if e.Quote != "" {
			e.Quote = cmp.Or(SummarizeProbe(e.Quote), "(withheld)")
		}
	}
	for line := range strings.Lines(secrets.Mask(log)) {
		line = strings.TrimRight(line, " \r\n")
		if line != "" && known {
			f.Log = append(f.Log, clip(line))
		}
	}
}

func (c *Cluster) readLog(ctx context.Context, f *Finding) string {
	if f.log == noLog || f.pod.gone {
		return ""
	}
	text, err := c.client.CoreV1().Pods(f.pod.Namespace).GetLogs(f.pod.Name, &corev1.PodLogOptions{
		Container:  f.Container,
		Previous:   f.log == previousLog,
		TailLines:  new(int64(logLines)),
		LimitBytes: new(int64(logBytes)),
	}).DoRaw(ctx)
	if apierrors.IsForbidden(err) {
		f.pod.snapshot.addNote("You may not get pods/log, so no log is shown.")
	}
	// A kubelet answers 200 with this for an instance that it has just removed.
	if err != nil || strings.HasPrefix(string(text), "unable to retrieve container logs") {
		return ""
	}
	return string(text)
}

// secretsOf reads the values of the Secrets that a pod uses, and reports whether those are all.
func (c *Cluster) secretsOf(ctx context.Context, p *pod) (secrets text.Masker, known bool) {
	for name, required := range manifest.SecretNames(&p.Spec) {
		secret, err := c.client.CoreV1().Secrets(p.Namespace).Get(ctx, name, metav1.GetOptions{})
		mayBeMissing := !required || p.Status.Phase == corev1.PodPending
		if apierrors.IsNotFound(err) && mayBeMissing {
			continue
		} else if err != nil {
			return secrets, false
		}
		for _, value := range secret.Data {
			secrets.Add(string(value))
		}
	}
	return secrets, len(p.Spec.Containers) > 0
}

func clip(text string) string {
	if runes := []rune(text); len(runes) > quoteRunes {
		return string(runes[:quoteRunes]) + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
