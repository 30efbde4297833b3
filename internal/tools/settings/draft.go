package settings

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/manifest"
	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
)

// Draft is what a first settings file is written from. Its paths are from the working directory.
type Draft struct {
	// Path is where the file will be.
	Path    string
	Source  manifest.Source
	Files   *manifest.Set
	Images  []string
	Runtime string
}

// page is the text of a draft. A comment begins with "# ", and a setting that is switched off with "#" alone.
type page struct {
	strings.Builder
	// todo lists what the user should look at.
	todo []string
}

func (p *page) line(format string, args ...any) {
	p.WriteString(textsafe.Line(fmt.Sprintf(format, args...)) + "\n")
}

// Text gives the file, and a line for each thing that its user should look at.
func (d Draft) Text() (text string, todo []string, _ error) {
	profiles, err := drill.Profiles(d.Files)
	if err != nil {
		return "", nil, err
	}
	var p page
	p.line("# The settings of `evenkeel drill` and `evenkeel lint`. A flag wins over a setting, and paths are")
	p.line("# relative to this file. To switch on a setting below, delete the # before it.")
	p.line("# `evenkeel init --schema` prints every key as a JSON Schema.")
	d.writeRelease(&p)
	p.line("")
	p.line("# These hold for every workload. Each can also stand under one workload.")
	p.line("#scenarios: [rollout, evict]")
	p.line("#maxLost: 0")
	p.line("# The proxy or load balancer of production, if the manifests do not show it. Move it under the")
	p.line("# workloads that it leads to, if that is not all of them.")
	p.line("#behind: [ingress-nginx]")
	p.line("")
	p.line("workloads:")
	written := map[string]bool{}
	for _, profile := range profiles {
		if !written[profile.String()] { // one entry covers a name in every namespace
			written[profile.String()] = true
			d.writeWorkload(&p, profile, profiles)
		}
	}
	d.writeStandIns(&p)
	p.line("")
	p.line("lint:")
	p.line("  #failOn: warning")
	p.line("  # With a baseline only new findings fail. `evenkeel lint --write-baseline` writes it.")
	p.line("  #baseline: lint-baseline.json")
	p.line("  #waivers:")
	p.line("  #  - {id: no-prestop-delay, reason: say why this is accepted}")
	_, err = parse(d.Path, []byte(p.String()))
	return p.String(), p.todo, err
}

func (d Draft) writeRelease(p *page) {
	p.line("manifests: %s", list(d.relative(d.Source.Paths)))
	if len(d.Source.Values) > 0 {
		p.line("# `evenkeel drill --write` puts its fix in the last of these.")
		p.line("values: %s", list(d.relative(d.Source.Values)))
	} else if d.Source.HasChart() {
		p.line("# `evenkeel drill --write` puts its fix in the last of these, or else in the chart's values.yaml.")
		p.line("#values: [production.yaml]")
	}
	if len(d.Source.Sets) > 0 {
		p.line("set: %s", list(d.Source.Sets))
	}
	for _, setting := range [][2]string{
		{"releaseName", d.Source.ReleaseName}, {"namespace", d.Source.Namespace}, {"runtime", d.Runtime},
	} {
		if setting[1] != "" {
			p.line("%s: %s", setting[0], quoted(setting[1]))
		}
	}
	if len(d.Images) > 0 {
		p.line("images: %s", list(d.relative(d.Images)))
	} else if d.Runtime != "process" {
		p.line("# Images that are in no registry yet, as `docker save` writes them.")
		p.line("#images: [app.tar]")
	}
	p.line("# Drill the upgrade from the release at this git revision, and its rollback.")
	p.line("#from: origin/main")
}

func (d Draft) relative(paths []string) (relative []string) {
	dir, _ := filepath.Abs(filepath.Dir(d.Path)) // without a working directory, the paths stay as they are
	for _, path := range paths {
		full, _ := filepath.Abs(path)
		if fromFile, err := filepath.Rel(dir, full); err == nil {
			path = fromFile
		}
		relative = append(relative, filepath.ToSlash(path))
	}
	return relative
}

func (d Draft) writeWorkload(p *page, w drill.Profile, all []drill.Profile) {
	p.line("  %s:", quoted(w.String()))
	switch {
	case w.Store != "":
		p.line("    # This is a store (%s), so drill sends it no requests.", w.Store)
		p.line("    #skip: a managed service takes its place in production")
	case w.Replicas == 0 && w.Kind != workload.DaemonSet:
		p.line("    # It has no replicas, so drill skips it. To drill it, give it some with `values` or `set`.")
	case w.Service != "":
		writeRequests(p, w)
		if called := d.calledBy(w, all); len(called) > 0 {
			p.line("    # It seems to call these. Drill can roll each of them while this one is under load.")
			p.line("    #dependencies: %s", list(called))
		}
	case w.Kind == workload.DaemonSet:
		p.line("    # No Service leads to it, so drill checks only that it stops cleanly.")
	default:
		writeJobs(p, w, all)
	}
}

func writeRequests(p *page, w drill.Profile) {
	if w.Protocol == load.GRPC {
		p.line("    # Drill calls the gRPC health check. A real method tests more; bodyFile holds its encoded message.")
		p.line("    #requests:")
		p.line("    #  - {path: /shop.Orders/List, bodyFile: list.bin}")
		return
	}
	var seen []string
	for _, sign := range append(slices.Clone(w.Paths), drill.PathSign{Path: "/"}) {
		isNew := !slices.Contains(seen, sign.Path) && new(requestPath).parse(sign.Path) == nil
		switch {
		case !isNew:
			continue
		case len(seen) == 0:
			p.todo = append(p.todo, fmt.Sprintf("%s: GET %s is a guess; give it real requests", w.Ref, sign.Path))
			p.line("    # These are guesses. Put in real requests: the slow ones and those that write are lost first.")
			p.line("    requests:")
			p.line("      - {path: %s} # a guess%s", quoted(sign.Path), from(sign.Source))
		case sign.Source != "":
			p.line("      #- {path: %s} # a guess%s", quoted(sign.Path), from(sign.Source))
		}
		seen = append(seen, sign.Path)
	}
	if w.Protocol != load.WebSocket {
		p.line("      #- method: POST")
		p.line("      #  path: /orders")
		p.line(`      #  headers: {Authorization: "Bearer ${API_TOKEN}", Content-Type: application/json}`)
		p.line(`      #  body: '{"item": 1}'`)
		p.line("      #  expect: 201")
	}
}

func from(source string) string {
	if source == "" {
		return ""
	}
	return ", from " + source
}

// calledBy names the other workloads that take load, and whose Service a workload's variables name.
func (d Draft) calledBy(caller drill.Profile, all []drill.Profile) (called []string) {
	hosts := hostsCalled(d.Files, &caller.Template.Spec)
	for _, other := range all {
		isCalled := slices.ContainsFunc(hosts, func(host string) bool {
			return serviceAt(host, other.Namespace) == other.Service
		})
		if isCalled && other.Service != "" && other.String() != caller.String() {
			called = append(called, other.String())
		}
	}
	return called
}

func writeJobs(p *page, w drill.Profile, all []drill.Profile) {
	p.todo = append(p.todo, w.String()+": if it is a worker, give its job commands, or lost jobs are not counted")
	p.line("    # It takes no requests. If it works on a queue, give a command that enqueues the job $(JOB_ID) and one")
	p.line("    # that prints the id of each job done. Without them, drill cannot see that a job is lost.")
	p.line("    #jobs:")
	clients := map[string]string{"Redis": "redis-cli", "Valkey": "valkey-cli", "KeyDB": "keydb-cli"}
	for _, store := range all {
		if client := clients[store.Store]; client != "" {
			p.line("    #  in: %s", quoted(store.String()))
			p.line(`    #  enqueue: [%s, lpush, jobs, "$(JOB_ID)"]`, client)
			p.line("    #  done: [%s, smembers, done]", client)
			return
		}
	}
	p.line(`    #  enqueue: [./manage, enqueue, "$(JOB_ID)"]`)
	p.line("    #  done: [./manage, list-done]")
}

func (d Draft) writeStandIns(p *page) {
	hosts := outsideHosts(d.Files)
	if len(hosts) == 0 {
		return
	}
	p.todo = append(p.todo, "the pods may need a stand-in for "+strings.Join(hosts, ", "))
	p.line("")
	p.line("# The pods name these hosts, and a drill cannot reach them. For each that they need, write manifests")
	p.line("# with a Service that takes its place.")
	p.line("#standIns:")
	for i, host := range hosts {
		p.line("#  - {manifests: [stand-in-%d.yaml], hosts: [%s]}", i+1, quoted(host))
	}
}

var plainText = regexp.MustCompile(`^[\w./][\w./=-]*$`)

func quoted(text string) string {
	if plainText.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}

func list(items []string) string {
	var words []string
	for _, item := range items {
		words = append(words, quoted(item))
	}
	return "[" + strings.Join(words, ", ") + "]"
}
