package drill

import (
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/pick"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/scenario"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// loadFlags shape the load.
var loadFlags = []string{
	"rate", "path", "method", "header", "body", "protocol", "expect", "timeout", "max-lost", "max-latency", "via",
	"behind", "assume", "full-length", "idle-watch", "insecure", "load-from", "load-image", "load-binary", "load-patch",
}

// noteUnusedFlags names each flag that the user gave and that this drill does not use.
func (d *Drill) noteUnusedFlags() {
	for _, flag := range d.options.Flags {
		if why := d.whyUnused(flag); why != "" {
			d.note("--%s had no effect, since %s.", flag, why)
		}
	}
}

func (d *Drill) whyUnused(flag string) string {
	among := func(flags ...string) bool { return slices.Contains(flags, flag) }
	uses := func(s *scenario.Scenario) bool { return among(s.Flags...) }
	var users []string
	for _, s := range pick.If(scenario.All, uses) {
		users = append(users, s.Name)
	}
	protocol, url := d.plan.Protocol, d.options.URL
	hasStatus := protocol == load.HTTP1 || protocol == load.HTTP2
	verifies := d.plan.TLS && !d.cluster.Local
	switch {
	case len(users) > 0 && !slices.ContainsFunc(d.options.Scenarios, uses):
		return "it is only for " + strings.Join(users, ", ")
	case among(loadFlags...) && d.endpoint == nil:
		return "there was no load"
	case among(loadFlags...) && slices.Equal(d.options.Scenarios, []*scenario.Scenario{scenario.Startup}):
		return "startup sends no load"
	case among("method", "expect") && !hasStatus, among("path", "header") && protocol == load.TCP:
		return "the load speaks " + string(protocol)
	case among("via") && url != nil:
		return "the load goes to --url"
	case among("full-length") && !d.mayShorten():
		return "no wait is shortened behind the cluster's own proxy"
	case among("idle-watch") && d.path.PoolIdle == 0 && len(d.options.Behind) < 2:
		return "the path keeps no pool of connections"
	case among("insecure") && !verifies:
		return "no certificate is checked"
	case among("load-image", "load-binary", "load-patch") && !d.fromPod:
		return "the load needs no temporary pod"
	case among("path") && url != nil && url.RequestURI() != "/":
		d.note("The path in --url was replaced by --path.")
	}
	return ""
}

// noteOtherWorkloads names what the files run and this drill does not disrupt.
func (d *Drill) noteOtherWorkloads(files *manifest.Set) {
	var others []string
	for _, document := range files.Documents {
		if w := workload.Of(document.Defaulted()); w != nil && w.Ref != d.target.Ref {
			others = append(others, w.String())
		}
		if isUnknownWorkload(document) {
			d.note("%s was not drilled: drill does not know that kind of workload.", document.Name())
		}
	}
	if len(others) > 0 {
		d.note("Not drilled: %s. The verdict is about %s alone; leave out --target to drill them all.",
			strings.Join(others, ", "), d.target.Ref)
	}
}
