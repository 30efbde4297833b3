package router

import (
	"io"
	"net/http"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/kube/acme"
)

// SetChallenges replaces the answers to ACME's HTTP-01 challenges, by token. The map must not change afterwards.
func (rt *Router) SetChallenges(answers map[string]string) { rt.challenges.Store(&answers) }

// answerChallenge leaves an unknown token to the rules, since a pod may have an ACME client of its own.
func (rt *Router) answerChallenge(w http.ResponseWriter, r *http.Request) (answered bool) {
	token, isChallenge := strings.CutPrefix(r.URL.Path, acme.ChallengePath)
	if !isChallenge {
		return false
	}
	answer, known := (*rt.challenges.Load())[token]
	if known {
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, answer) // the client has gone
	}
	return known
}
