package why

import (
	"cmp"
	"context"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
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
	// A shorter value, such as "on", cannot be told from ordinary text.
	shortestSecret = 4
	hidden         = "[secret]"
)

// addPodText fetches the findings' logs, and makes all that pods wrote fit to show.
func (c *Cluster) addPodText(ctx context.Context, s *scene, findings []Finding) {
	var running sync.WaitGroup
	for i := range findings {
		if f := &findings[i]; f.pod != nil {
			running.Go(func() { c.addTextOf(ctx, s, f) })
		}
	}
	running.Wait()
}

func (c *Cluster) addTextOf(ctx context.Context, s *scene, f *Finding) {
	log := c.readLog(ctx, f)
	if log == "" && !slices.ContainsFunc(f.Evidence, func(e Evidence) bool { return e.Quote != "" }) {
		return
	}
	values, known := c.secretsOf(ctx, f.pod)
	if !known {
		s.addNote("What %s wrote is withheld, because its Secrets cannot be read and so cannot be masked.", f.pod.Name)
	}
	for i := range f.Evidence {
		if e := &f.Evidence[i]; known {
			e.Quote = clip(strings.Join(strings.Fields(mask(e.Quote, values)), " "))
		} else if e.Quote != "" {
			e.Quote = cmp.Or(SummarizeProbe(e.Quote), "(withheld)")
		}
	}
	for line := range strings.Lines(mask(log, values)) {
		if line = strings.TrimRight(line, " \r\n"); line != "" && known {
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
		TailLines:  ptr.To[int64](logLines),
		LimitBytes: ptr.To[int64](logBytes),
	}).DoRaw(ctx)
	if apierrors.IsForbidden(err) {
		f.pod.scene.addNote("You may not get pods/log, so no log is shown.")
	}
	// A kubelet answers 200 with this for an instance that it has just removed.
	if err != nil || strings.HasPrefix(string(text), "unable to retrieve container logs") {
		return ""
	}
	return string(text)
}

// secretsOf reads the values of the Secrets that a pod uses, and reports whether those are all.
func (c *Cluster) secretsOf(ctx context.Context, p *pod) (values []string, known bool) {
	for name, required := range manifest.SecretNames(&p.Spec) {
		secret, err := c.client.CoreV1().Secrets(p.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && (!required || p.Status.Phase == corev1.PodPending) {
			continue
		} else if err != nil {
			return nil, false
		}
		for _, value := range secret.Data {
			values = append(values, string(value))
		}
	}
	return values, len(p.Spec.Containers) > 0
}

// mask hides each line of each value, the value in base64, and any JSON web token, such as a service account's.
func mask(text string, values []string) string {
	covered := make([]bool, len(text))
	cover := func(from, to int) {
		for i := from; i < to; i++ {
			covered[i] = true
		}
	}
	for _, value := range values {
		for _, part := range append(strings.Split(value, "\n"), base64.StdEncoding.EncodeToString([]byte(value))) {
			if part = strings.TrimSpace(part); len(part) < shortestSecret || len(value) < shortestSecret {
				continue
			}
			for at := range len(text) {
				// The node and the API cut long text, perhaps in the middle of a value.
				rest := text[at:]
				if strings.HasPrefix(rest, part) || len(rest) >= shortestSecret && strings.HasPrefix(part, rest) {
					cover(at, min(at+len(part), len(text)))
				}
			}
		}
	}
	for _, match := range webToken.FindAllStringIndex(text, -1) {
		cover(match[0], match[1])
	}
	var masked strings.Builder
	for i := range len(text) {
		if !covered[i] {
			masked.WriteByte(text[i])
		} else if i == 0 || !covered[i-1] {
			masked.WriteString(hidden)
		}
	}
	return masked.String()
}

var webToken = regexp.MustCompile(`eyJ[\w-]{10,}(\.[\w-]*){0,2}`)

func clip(text string) string {
	if runes := []rune(text); len(runes) > quoteRunes {
		return string(runes[:quoteRunes]) + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
