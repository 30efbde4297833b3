//go:build linux

package proxies_test

import (
	"net/http"

	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

const get, post = http.MethodGet, http.MethodPost

// mutant is a model with one rule changed. It must disagree with the real proxy in its trial.
type mutant struct {
	proxy, change, trial, method string
	mutate                       func(*trafficpath.Path)
}

var mutants = []mutant{
	{
		trafficpath.IngressNginx, "no retries", "refuses", get,
		func(p *trafficpath.Path) { p.Retry.Times = 0 },
	},
	{
		trafficpath.IngressNginx, "repeats a POST", "hangs-up", post,
		func(p *trafficpath.Path) { p.Retry.Broken = []string{get, post} },
	},
	{
		trafficpath.IngressNginx, "502 with no pod", "no-budget-broken", get,
		func(p *trafficpath.Path) { p.Statuses.NoPod = http.StatusBadGateway },
	},
	{
		trafficpath.HAProxy, "retries on another pod", "refuses", get,
		func(p *trafficpath.Path) { p.Retry.SamePod = false },
	},
	{
		trafficpath.HAProxy, "repeats a GET", "hangs-up", get,
		func(p *trafficpath.Path) { p.Retry.Broken, p.Retry.ReusedIsFree = []string{get}, true },
	},
	{
		trafficpath.HAProxy, "502 when refused", "refuses", post,
		func(p *trafficpath.Path) { p.Statuses.Refused = http.StatusBadGateway },
	},
	{
		trafficpath.Traefik, "no retries", "hangs-up", get,
		func(p *trafficpath.Path) { p.Retry.Times = 0 },
	},
	{
		trafficpath.Traefik, "repeats HEAD and not GET", "hangs-up", get,
		func(p *trafficpath.Path) { p.Retry.BrokenReused = []string{http.MethodHead} },
	},
	{
		trafficpath.Traefik, "503 when refused", "refuses", post,
		func(p *trafficpath.Path) { p.Statuses.Refused = http.StatusServiceUnavailable },
	},
}
