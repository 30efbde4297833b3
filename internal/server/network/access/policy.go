// Package access checks who may pass a rule of package router: by address, by password, and by asking a service.
//
// It is fed plain values and may not import the store.
package access

import (
	"cmp"
	"net/http"

	"github.com/evenkeel-project/evenkeel/internal/server/network/router"
)

// Policy is a router.Access. It tries its checks in the order of its fields.
type Policy struct {
	// Deny wins over Allow. If Allow is empty, it lets in every address.
	Deny, Allow router.Networks
	Basic       *Basic    // optional
	External    *External // optional
	// SatisfyAny lets in a request that Allow, Basic or External lets in. Otherwise none may refuse it.
	SatisfyAny bool
}

// refusal is the answer to a request that failed a check.
type refusal struct {
	status int
	header http.Header
	// reason, if set, is said in place of the status's usual text.
	reason string
}

var (
	forbidden = &refusal{status: http.StatusForbidden}
	undecided = &refusal{
		status: http.StatusInternalServerError,
		reason: "the service that checks access to this path did not answer with 2xx, 401 or 403",
	}
)

// Admit implements router.Access.
func (p *Policy) Admit(w http.ResponseWriter, r *http.Request, client router.Client) bool {
	var word http.Header
	if p.External != nil {
		word = http.Header{}
	}
	refused := p.check(r, client, word)
	if refused == nil {
		if p.External != nil {
			p.External.passOn(word, w, r) // also if it was not asked, since a client could claim its word
		}
		return true
	}
	for name, values := range refused.header {
		w.Header()[name] = append(w.Header()[name], values...)
	}
	http.Error(w, cmp.Or(refused.reason, http.StatusText(refused.status)), refused.status)
	return false
}

// check puts into word the header of the external service's consent.
func (p *Policy) check(r *http.Request, client router.Client, word http.Header) *refusal {
	refused := p.checkAddress(client)
	if len(p.Allow) > 0 || refused != nil {
		if p.isSettledBy(refused) {
			return refused
		}
	}
	if p.Basic != nil {
		refused = p.Basic.check(r)
		if p.isSettledBy(refused) {
			return refused
		}
	}
	if p.External == nil {
		return refused
	}
	last := p.External.check(r, client, word)
	if last != nil && last.status == http.StatusForbidden && refused != nil {
		return refused // a request for a password, if it is one, leaves the client a way in
	}
	return last
}

func (p *Policy) isSettledBy(refused *refusal) bool {
	passed := refused == nil
	return passed == p.SatisfyAny
}

func (p *Policy) checkAddress(client router.Client) *refusal {
	if len(p.Allow)+len(p.Deny) == 0 {
		return nil
	}
	allowed := len(p.Allow) == 0 || p.Allow.Contains(client.Addr)
	if !allowed || !client.Addr.IsValid() || p.Deny.Contains(client.Addr) {
		return forbidden
	}
	return nil
}
