package load

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

const (
	// MaxRequests bounds a mix, since each of its requests keeps connections of its own.
	MaxRequests = 32
	// MaxWeight keeps the rarest request of a mix frequent enough to meet a disruption.
	MaxWeight = 100
)

// Request is one kind of request in a mix.
type Request struct {
	Method, Path string
	Header       http.Header
	Body         []byte
	Expect       Statuses
	// Weight is its share of the load, against the weights of the others. Zero counts as 1.
	Weight int
}

// Mix returns a plan of one request for each kind of request in the load. There is at least one.
func (p Plan) Mix() (plans []Plan) {
	for _, request := range p.requests() {
		single := p
		single.Requests, single.OtherPaths = nil, nil
		single.Method, single.Path = cmp.Or(p.Method, request.Method), cmp.Or(request.Path, p.Path)
		if len(p.Body) == 0 {
			single.Body = request.Body
		}
		if len(p.Expect) == 0 {
			single.Expect = request.Expect
		}
		if len(request.Header) > 0 {
			single.Header = request.Header.Clone()
			maps.Copy(single.Header, p.Header)
		}
		plans = append(plans, single)
	}
	return plans
}

func (p Plan) requests() []Request {
	if len(p.Requests) > 0 {
		return p.Requests
	}
	requests := []Request{{Path: p.Path}}
	for _, path := range p.OtherPaths {
		requests = append(requests, Request{Path: path})
	}
	return requests
}

// Evenly returns the plan with the same weight for each request.
func (p Plan) Evenly() Plan {
	p.Requests = slices.Clone(p.Requests)
	for i := range p.Requests {
		p.Requests[i].Weight = 1
	}
	return p
}

// SentMethod is the method that a plan of one request sends.
func (p Plan) SentMethod() string {
	if len(p.Body) > 0 || p.Protocol == GRPC {
		return cmp.Or(p.Method, http.MethodPost)
	}
	return cmp.Or(p.Method, http.MethodGet)
}

// LeastRepeatable returns the plan of the request that a proxy is least willing to send again.
func (p Plan) LeastRepeatable() Plan {
	return slices.MaxFunc(p.Mix(), func(a, b Plan) int {
		return cmp.Or(riskOf(a.SentMethod())-riskOf(b.SentMethod()), len(a.Body)-len(b.Body))
	})
}

func riskOf(method string) int {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		return 0
	case http.MethodPut, http.MethodDelete:
		return 1
	default:
		return 2
	}
}

// ProbePath is a path of the load that a probe could get too, or "/". It leaves out the query.
func (p Plan) ProbePath() string {
	requests := p.requests()
	for i, single := range p.Mix() {
		// A request's own headers are often its credentials, which a probe would lack.
		isPlain := len(single.Body) == 0 && len(requests[i].Header) == 0
		if isPlain && single.SentMethod() == http.MethodGet {
			return cmp.Or(withoutQuery(single.Path), "/")
		}
	}
	return "/"
}

func withoutQuery(path string) string {
	path, _, _ = strings.Cut(path, "?")
	return path
}

// EmptyTallies has an entry for each request of the mix, which names it and has counted nothing.
func (p Plan) EmptyTallies() (tallies []PathTally) {
	requests := p.requests()
	for i, single := range p.Mix() {
		tally := PathTally{Path: withoutQuery(single.Path), Weight: max(requests[i].Weight, 1), Statuses: map[int]int{}}
		if len(p.Requests) > 0 && p.hasMethods() {
			tally.Method, tally.Path = single.SentMethod(), cmp.Or(tally.Path, "/")
		}
		tallies = append(tallies, tally)
	}
	return tallies
}

func (p *Plan) hasMethods() bool { return p.hasStatuses() && p.Protocol != TCP }

// turnsOf gives one round of the mix, as indexes into it. Each request's turns are spread evenly over the round.
func turnsOf(mix []PathTally) (turns []int) {
	total := 0
	for _, request := range mix {
		total += request.Weight
	}
	credit := make([]int, len(mix))
	for range total {
		for i, request := range mix {
			credit[i] += request.Weight
		}
		next := slices.Index(credit, slices.Max(credit))
		credit[next] -= total
		turns = append(turns, next)
	}
	return turns
}

// validateRequests quotes nothing of a request, since any part may hold a credential.
func (p Plan) validateRequests() error {
	var problems []error
	if len(p.Requests) > MaxRequests {
		problems = append(problems, fmt.Errorf("a mix may have at most %d requests", MaxRequests))
	}
	for i, request := range p.Requests {
		if !ValidPath(request.Path) {
			problems = append(problems, fmt.Errorf("request %d has no path such as /orders?id=1", i+1))
		}
		if request.Weight < 0 || request.Weight > MaxWeight {
			problems = append(problems, fmt.Errorf("request %d has a weight outside 1 to %d", i+1, MaxWeight))
		}
	}
	return errors.Join(problems...)
}
