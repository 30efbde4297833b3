// Package why says in plain words what is wrong with an object, or in a namespace.
//
// It speaks only the Kubernetes API and may import no package of the server. Reading
// comes first; the rules then look at what was read and do no I/O.
package why

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/follow"
	"github.com/evenkeel-project/evenkeel/internal/tools/lint"
)

// Question is what to explain.
type Question struct {
	Namespace string
	Target    Target
	// RepeatProbes allows one request to each HTTP probe's address, through a port-forward, to see the whole answer.
	// It also allows a TLS handshake with the probed ports of a container in trouble.
	RepeatProbes bool
	// Seen holds the histories of pods that the caller saw go, which a cluster without timelines forgets.
	Seen []follow.PodHistory
}

// Answer is the explanation. Its text may come from pods, so it must be escaped for where it is shown.
type Answer struct {
	Object    string    `json:"object"`
	Namespace string    `json:"namespace"`
	State     string    `json:"state"`
	Healthy   bool      `json:"healthy"` // no finding holds now
	Findings  []Finding `json:"findings"`
	// Risks are lint's findings about the same objects: faults that may have had no visible effect yet.
	Risks []lint.Finding `json:"risks"`
	// Inferred is set where the cluster keeps no timelines, so that the past is known only from events.
	Inferred bool     `json:"inferred"`
	Notes    []string `json:"notes,omitempty"` // what could not be read
}

// Finding is one cause, in one or more pods. The evidence is that of the first.
type Finding struct {
	ID        string     `json:"id"`
	Past      bool       `json:"past"` // it is over
	Pods      []string   `json:"pods,omitempty"`
	Container string     `json:"container,omitempty"`
	Cause     string     `json:"cause"`
	Evidence  []Evidence `json:"evidence,omitempty"`
	Log       []string   `json:"log,omitempty"`
	Remedy    string     `json:"remedy"`

	pod *pod
	log logChoice
	// failureTimes are the times at which a healthy container began to fail.
	// Those of two pods count as one event if they are within cascadeWindow of each other.
	failureTimes  []time.Time
	cascadeWindow time.Duration
}

// Evidence is one fact. Only Quote, and a Finding's Log, can hold what a pod wrote.
type Evidence struct {
	Fact  string `json:"fact"`
	Quote string `json:"quote,omitempty"`
}

// newFinding states a cause as it showed, with the catalogue's remedy.
func newFinding(c cause.Cause, statement string) Finding {
	return Finding{ID: c.Why, Cause: statement, Remedy: c.Remedy}
}

// withRemedy gives advice that fits this case better than the general remedy does.
func (f Finding) withRemedy(remedy string) Finding {
	f.Remedy = remedy
	return f
}

func (f *Finding) note(format string, args ...any) { f.quote("", format, args...) }

func (f *Finding) quote(text, format string, args ...any) {
	f.Evidence = append(f.Evidence, Evidence{Fact: fmt.Sprintf(format, args...), Quote: text})
}

// Cluster is where questions go.
type Cluster struct {
	config *rest.Config
	client kubernetes.Interface
}

// Connect prepares a client. It makes no request.
func Connect(config *rest.Config) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	return &Cluster{config, client}, err
}

const questionTimeout = time.Minute

// Explain answers a question. It changes nothing in the cluster.
func (c *Cluster) Explain(ctx context.Context, q Question) (*Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, questionTimeout)
	defer cancel()
	s, err := c.readSnapshot(ctx, q)
	if err != nil {
		return nil, err
	}
	subject, err := s.resolve(q.Target)
	if err == nil {
		err = c.readPods(ctx, s, subject, q.RepeatProbes)
	}
	if err != nil {
		return nil, err
	}
	s.now = time.Now()
	answer := s.answer(subject)
	c.addPodText(ctx, s, answer.Findings)
	answer.Notes = s.notes
	return answer, nil
}
