package trafficpath

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	none = "none"
	// LongestWait bounds every duration that is read, so that sums of them cannot overflow.
	LongestWait  = 24 * time.Hour
	largestCount = 100
)

// Figure is one thing that a path assumes. Its name and value are as --assume takes them.
type Figure struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// figure reads and writes one part of a Path.
type figure struct {
	name string
	get  func(p *Path) string
	set  func(p *Path, value string) error
	// applies says whether a report should show it. If it is nil, every report should.
	applies func(p *Path) bool
}

// figures is in the order in which overrides are applied, so that a later one can refine an earlier one.
var figures = []figure{
	durationFigure("drop-lag", func(p *Path) *time.Duration { return &p.DropLag }),
	durationFigure("add-lag", func(p *Path) *time.Duration { return &p.AddLag }),
	{name: "gate", get: getGate, set: setGate},
	switchFigure("falls-back", "yes", "no", func(p *Path) *bool { return &p.FallsBack }),
	switchFigure("balances", "requests", "connections", func(p *Path) *bool { return &p.PerRequest }).
		only((*Path).SpeaksHTTP),
	durationFigure("pool-idle", func(p *Path) *time.Duration { return &p.PoolIdle }).only((*Path).SpeaksHTTP),
	countFigure("retries", 0, func(p *Path) *int { return &p.Retry.Times }).only((*Path).SpeaksHTTP),
	{name: "retry-on", get: func(p *Path) string { return p.Retry.failures() }, set: setRetryOn, applies: retries},
	{name: "retry-methods", get: getRetryMethods, set: setRetryMethods, applies: retries},
	switchFigure("retry-pod", "same", "other", func(p *Path) *bool { return &p.Retry.SamePod }).only(retries),
	durationFigure("connect-timeout", func(p *Path) *time.Duration { return &p.ConnectTimeout }).
		only((*Path).SpeaksHTTP),
	durationFigure("answer-timeout", func(p *Path) *time.Duration { return &p.AnswerTimeout }).
		only((*Path).SpeaksHTTP),
	{name: "check", get: getCheck, set: setCheck},
	durationFigure("check-interval", func(p *Path) *time.Duration { return &p.HealthCheck.Interval }).only(checks),
	durationFigure("check-timeout", func(p *Path) *time.Duration { return &p.HealthCheck.Timeout }).only(checks),
	countFigure("check-failures", 1, func(p *Path) *int { return &p.HealthCheck.Failures }).only(checks),
	countFigure("check-passes", 1, func(p *Path) *int { return &p.HealthCheck.Passes }).only(checks),
	{name: "sidecar", get: getSidecar, set: setSidecar},
	durationFigure("sidecar-serves", func(p *Path) *time.Duration { return &p.Sidecar.Serves }).only(isClassic),
	durationFigure("sidecar-lives", func(p *Path) *time.Duration { return &p.Sidecar.Lives }).only(isClassic),
}

func retries(p *Path) bool   { return p.Retry.Times > 0 }
func checks(p *Path) bool    { return p.HealthCheck.Interval > 0 }
func isClassic(p *Path) bool { return p.Sidecar.Classic }

func (f figure) only(applies func(p *Path) bool) figure {
	f.applies = applies
	return f
}

func (f figure) appliesTo(p *Path) bool { return f.applies == nil || f.applies(p) }

// FigureNames lists what --assume can change.
func FigureNames() (names []string) {
	for _, f := range figures {
		names = append(names, f.name)
	}
	return names
}

// Figures lists what the path assumes, without what has no meaning for it, such as the timeouts of kube-proxy.
func (p Path) Figures() (all []Figure) {
	for _, f := range figures {
		if f.appliesTo(&p) {
			all = append(all, Figure{f.name, f.get(&p)})
		}
	}
	return all
}

// Overrides are the figures that a user gave, by name. The zero value changes nothing.
type Overrides map[string]string

// ParseOverrides reads the values of --assume, each FIGURE=VALUE. Of two for one figure, the later holds.
func ParseOverrides(assumptions []string) (Overrides, error) {
	overrides := Overrides{}
	for _, assumption := range assumptions {
		name, value, hasValue := strings.Cut(assumption, "=")
		i := slices.Index(FigureNames(), name)
		if i < 0 || !hasValue {
			return nil, fmt.Errorf("--assume %q: write FIGURE=VALUE, such as drop-lag=30s; the figures are %s",
				assumption, strings.Join(FigureNames(), ", "))
		}
		if err := figures[i].set(&Path{}, value); err != nil {
			return nil, fmt.Errorf("--assume %q: %w", assumption, err)
		}
		overrides[name] = value
	}
	return overrides, nil
}

// WithDropLag returns a copy in which drop-lag is what --endpoint-lag gave.
func (o Overrides) WithDropLag(lag time.Duration) Overrides {
	changed := Overrides{"drop-lag": lag.String()}
	for name, value := range o {
		if name != "drop-lag" {
			changed[name] = value
		}
	}
	return changed
}

func (o Overrides) apply(p *Path) error {
	for _, f := range figures {
		value, given := o[f.name]
		if !given {
			continue
		}
		if !f.appliesTo(p) {
			p.note("--assume %s has no effect on %s as it is set up", f.name, p.Name)
			continue
		}
		if err := f.set(p, value); err != nil {
			return fmt.Errorf("--assume %s=%s: %w", f.name, value, err)
		}
		// A note that asks for this figure has had its answer.
		p.Notes = slices.DeleteFunc(p.Notes, func(note string) bool {
			return strings.Contains(note, "give --assume "+f.name+"=")
		})
		switch f.name {
		case "pool-idle":
			p.PoolIdleGuessed = false
		case "retries":
			if p.Retry.Times > 0 && p.Retry.failures() == none {
				p.Retry.Refused, p.Retry.Silent = true, true
			}
		}
	}
	return nil
}

func (p *Path) note(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}

// parseDuration reads a duration with a unit, or a number of seconds.
func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil {
		d, err = time.ParseDuration(text + "s")
	}
	if err != nil || d < 0 || d > LongestWait {
		return 0, errors.New("give a duration from 0 to 24h, such as 30s")
	}
	return d, nil
}

func formatDuration(d time.Duration) string {
	return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "s"
}

func durationFigure(name string, at func(*Path) *time.Duration) figure {
	return figure{
		name: name,
		get:  func(p *Path) string { return formatDuration(*at(p)) },
		set: func(p *Path, value string) (err error) {
			*at(p), err = parseDuration(value)
			return err
		},
	}
}

func parseCount(text string, least int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > largestCount {
		return 0, fmt.Errorf("give a whole number from %d to %d", least, largestCount)
	}
	return n, nil
}

func countFigure(name string, least int, at func(*Path) *int) figure {
	return figure{
		name: name,
		get:  func(p *Path) string { return strconv.Itoa(*at(p)) },
		set: func(p *Path, value string) (err error) {
			*at(p), err = parseCount(value, least)
			return err
		},
	}
}

func switchFigure(name, on, off string, at func(*Path) *bool) figure {
	return figure{
		name: name,
		get: func(p *Path) string {
			if *at(p) {
				return on
			}
			return off
		},
		set: func(p *Path, value string) error {
			if value != on && value != off {
				return fmt.Errorf("give %s or %s", on, off)
			}
			*at(p) = value == on
			return nil
		},
	}
}

func getGate(p *Path) string {
	switch {
	case p.Gate.Condition == "":
		return none
	case p.Gate.On:
		return "on"
	}
	return "off"
}

func setGate(p *Path, value string) error {
	p.Gate.Guessed = false
	switch value {
	case none:
		p.Gate = Gate{}
	case "off":
		p.Gate.On = false
	case "on":
		p.Gate.On = p.Gate.Condition != ""
		if !p.Gate.On {
			p.note("--assume gate has no effect on %s, which has no readiness gate as it is set up", p.Name)
		}
	default:
		return errors.New("give on, off or none")
	}
	return nil
}

func setRetryOn(p *Path, value string) error {
	r := &p.Retry
	methods := r.methods()
	if len(methods) == 0 {
		methods = idempotentMethods()
	}
	r.Refused, r.Silent = false, false
	r.Broken, r.BrokenReused, r.TimedOut, r.Answered = nil, nil, nil, nil
	for failure := range strings.SplitSeq(value, ",") {
		switch failure {
		case none:
		case onRefused:
			r.Refused = true
		case onSilent:
			r.Silent = true
		case onBroken:
			r.Broken = methods
		case onReused:
			r.BrokenReused = methods
		case onTimedOut:
			r.TimedOut = methods
		case onAnswered:
			r.Answered = methods
			if len(r.Statuses) == 0 {
				r.Statuses = gatewayErrors()
			}
		default:
			return fmt.Errorf("give none, or some of %s with commas between them",
				strings.Join([]string{onRefused, onSilent, onBroken, onReused, onTimedOut, onAnswered}, ", "))
		}
	}
	return nil
}

func getRetryMethods(p *Path) string { return listOrNone(p.Retry.methods()) }

func setRetryMethods(p *Path, value string) error {
	var methods []string
	if value != none {
		methods = strings.Split(strings.ToUpper(value), ",")
	}
	for _, method := range methods {
		if !slices.Contains(allMethods(), method) {
			return fmt.Errorf("give none, or some of %s with commas between them", strings.Join(allMethods(), ", "))
		}
	}
	r := &p.Retry
	if len(r.methods()) == 0 {
		r.Broken = methods
	}
	for _, list := range []*[]string{&r.Broken, &r.BrokenReused, &r.TimedOut, &r.Answered} {
		if len(*list) > 0 {
			*list = methods
		}
	}
	if slices.Contains(methods, "POST") {
		r.OnlyWithoutBody, r.Never = false, nil
	}
	return nil
}

func getCheck(p *Path) string {
	switch {
	case !checks(p):
		return none
	case p.HealthCheck.Path == "":
		return "tcp"
	}
	return p.HealthCheck.Path
}

func setCheck(p *Path, value string) error {
	if value == none {
		p.HealthCheck = HealthCheck{}
		return nil
	}
	if value != "tcp" && !strings.HasPrefix(value, "/") {
		return errors.New("give none, tcp or a path such as /healthz")
	}
	if !checks(p) {
		p.HealthCheck = HealthCheck{Interval: 10 * time.Second, Timeout: 5 * time.Second, Failures: 3, Passes: 1}
	}
	p.HealthCheck.Path = strings.TrimPrefix(value, "tcp")
	return nil
}

func getSidecar(p *Path) string {
	switch {
	case p.Sidecar.Classic:
		return "classic"
	case p.Sidecar.Mesh != "":
		return "native"
	}
	return none
}

func setSidecar(p *Path, value string) error {
	switch value {
	case none:
		p.Sidecar = Sidecar{}
	case "native", "classic":
		if p.Sidecar.Mesh == "" {
			p.Sidecar = istio().Sidecar
			p.note("the manifests show no mesh, so the sidecar is taken to be Istio's")
		}
		p.Sidecar.Classic = value == "classic"
	default:
		return errors.New("give native, classic or none")
	}
	return nil
}
