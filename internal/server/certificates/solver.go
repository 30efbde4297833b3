package certificates

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	protocol "github.com/mholt/acmez/v3/acme"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
)

// solver has the Ingress answer HTTP-01 challenges.
type solver struct {
	config Config

	mu      sync.Mutex
	answers map[string]string // by token
}

func newSolver(config Config) *solver { return &solver{config: config, answers: map[string]string{}} }

func (s *solver) Present(_ context.Context, challenge protocol.Challenge) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers[challenge.Token] = challenge.KeyAuthorization
	return setConfigMap(s.config.Registry, acme.ChallengesConfigMap, maps.Clone(s.answers))
}

func (s *solver) CleanUp(_ context.Context, challenge protocol.Challenge) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.answers, challenge.Token)
	return setConfigMap(s.config.Registry, acme.ChallengesConfigMap, maps.Clone(s.answers))
}

// Wait returns once the Ingress gives the answer, since an authority asks only once and counts each failure.
func (s *solver) Wait(ctx context.Context, challenge protocol.Challenge) error {
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, requestLimit, true,
		func(ctx context.Context) (bool, error) { return s.isAnswered(ctx, challenge), nil })
	if err != nil {
		return fmt.Errorf("the Ingress does not answer the challenge for %s: %w", challenge.Identifier.Value, err)
	}
	return nil
}

func (s *solver) isAnswered(ctx context.Context, challenge protocol.Challenge) bool {
	url := "http://" + s.config.IngressAddress + acme.ChallengePath + challenge.Token
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	request.Host = challenge.Identifier.Value
	answer, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(answer.Body, maxAnswer)) // a part is not the answer
	return string(body) == challenge.KeyAuthorization
}
