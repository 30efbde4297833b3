package settings

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/workload"
	"github.com/evenkeel-project/evenkeel/internal/tools/lint"
	"github.com/evenkeel-project/evenkeel/internal/tools/trafficpath"
)

// choice is a string that must be one of a fixed set.
type choice interface {
	choices() (noun string, names []string)
}

type (
	runtime      string
	protocol     string
	scenarioName string
	pathName     string
	figureName   string
	ruleID       string
	severity     string
	threshold    string
)

func (runtime) choices() (string, []string)      { return "runtime", []string{"oci", "process"} }
func (scenarioName) choices() (string, []string) { return "scenario", drill.ScenarioNames() }
func (figureName) choices() (string, []string)   { return "figure", trafficpath.FigureNames() }
func (severity) choices() (string, []string)     { return "severity", texts(lint.Severities) }

func (threshold) choices() (string, []string) {
	return "severity", append(texts(lint.Severities), "never")
}

func (pathName) choices() (string, []string) {
	return "path", append(trafficpath.Names(), trafficpath.All)
}

func (protocol) choices() (string, []string) {
	return "protocol", texts([]load.Protocol{load.HTTP1, load.HTTP2, load.GRPC, load.WebSocket, load.TCP})
}

func (ruleID) choices() (noun string, ids []string) {
	for _, rule := range lint.Rules() {
		ids = append(ids, rule.Lint)
	}
	return "rule", ids
}

func texts[T ~string](values []T) (all []string) {
	for _, value := range values {
		all = append(all, string(value))
	}
	return all
}

// scalar is a value with a syntax of its own.
type scalar interface {
	parse(text string) error
	schema() *Schema
}

// filePath is relative to the settings file.
type filePath string

func (*filePath) schema() *Schema { return &Schema{Type: types{"string"}, MinLength: 1} }

func (p *filePath) parse(text string) error {
	if text == "" || text == "-" {
		return errors.New("name a file or a directory")
	}
	*p = filePath(text)
	return nil
}

type reason string

func (*reason) schema() *Schema { return &Schema{Type: types{"string"}, MinLength: 1} }

func (r *reason) parse(text string) error {
	*r = reason(strings.Join(strings.Fields(text), " "))
	switch strings.ToLower(string(*r)) {
	case "", "true", "false", "yes", "no":
		return errors.New("give the reason in words, for the report; or take the key out")
	}
	return nil
}

// workloadName is KIND/NAME, with the kind in full and in lower case.
type workloadName string

func (*workloadName) schema() *Schema {
	return &Schema{Type: types{"string"}, Pattern: "^[^/]+/[^/]+$"}
}

func (n *workloadName) parse(text string) error {
	ref, err := workload.ParseRef(text)
	if err != nil || ref.Name == "" || ref.Kind == workload.Service {
		return fmt.Errorf("%q is not a workload such as deployment/web or statefulset/db", text)
	}
	*n = workloadName(ref.String())
	return nil
}

func (n workloadName) ref() workload.Ref {
	kind, name, _ := strings.Cut(string(n), "/")
	return workload.Ref{Kind: kind, Name: name}
}

type hostName string

func (*hostName) schema() *Schema { return &Schema{Type: types{"string"}, MinLength: 1} }

func (h *hostName) parse(text string) error {
	*h = hostName(strings.ToLower(text))
	if len(validation.IsDNS1123Subdomain(string(*h))) > 0 {
		return errors.New("give a host name alone, with no scheme or port, such as db.example.com")
	}
	return nil
}

type port string

func (*port) schema() *Schema { return &Schema{Type: types{"string", "integer"}} }

func (p *port) parse(text string) error {
	*p = port(text)
	return nil
}

type duration time.Duration

func (*duration) schema() *Schema {
	return &Schema{Type: types{"string"}, Pattern: `^([0-9]*\.?[0-9]+(ns|us|µs|ms|s|m|h))+$`}
}

func (d *duration) parse(text string) error {
	parsed, err := time.ParseDuration(text)
	if err != nil || parsed <= 0 {
		return fmt.Errorf("%q is not a time above zero with its unit, such as 500ms or 30s", text)
	}
	*d = duration(parsed)
	return nil
}

type rate float64

func (*rate) schema() *Schema {
	return &Schema{Type: types{"number"}, Minimum: load.MinRate, Maximum: load.MaxRate}
}

func (r *rate) parse(text string) error {
	parsed, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(parsed) || parsed < load.MinRate || parsed > load.MaxRate {
		return fmt.Errorf("%q is not a number from %g to %d", text, load.MinRate, int(load.MaxRate))
	}
	*r = rate(parsed)
	return nil
}

type weight int

func (*weight) schema() *Schema { return countSchema(load.MaxWeight) }

func (w *weight) parse(text string) error { return parseCount(w, text, load.MaxWeight) }

// nodeCount has a looser limit than the cluster, which knows its own.
type nodeCount int

func (*nodeCount) schema() *Schema { return countSchema(math.MaxInt16) }

func (n *nodeCount) parse(text string) error { return parseCount(n, text, math.MaxInt16) }

func countSchema(most float64) *Schema {
	return &Schema{Type: types{"integer"}, Minimum: 1, Maximum: most}
}

func parseCount[T ~int](into *T, text string, most int) error {
	parsed, err := strconv.Atoi(text)
	if err != nil || parsed < 1 || parsed > most {
		return fmt.Errorf("%q is not a whole number from 1 to %d", text, most)
	}
	*into = T(parsed)
	return nil
}

type tolerance diagnose.Tolerance

func (*tolerance) schema() *Schema {
	return &Schema{Type: types{"integer", "string"}, Pattern: `^([0-9]+|[0-9]*\.?[0-9]+%)$`}
}

func (t *tolerance) parse(text string) error {
	parsed, err := drill.ParseTolerance(text)
	if err != nil {
		return fmt.Errorf("%q is not a count such as 3 or a share such as 0.1%%", text)
	}
	*t = tolerance(parsed)
	return nil
}

type statuses load.Statuses

func (*statuses) schema() *Schema {
	return &Schema{Type: types{"integer", "string"}, Pattern: `^[0-9]{3}( *[-,] *[0-9]{3})*$`}
}

func (s *statuses) parse(text string) error {
	parsed, err := load.ParseStatuses(text)
	if err != nil {
		return fmt.Errorf("%q is not a status such as 202, or several such as \"200-299,404\"", text)
	}
	*s = statuses(parsed)
	return nil
}

type method string

func (*method) schema() *Schema { return &Schema{Type: types{"string"}, MinLength: 1} }

func (m *method) parse(text string) error {
	if !httpguts.ValidHeaderFieldName(text) {
		return fmt.Errorf("%q is not an HTTP method such as POST", text)
	}
	*m = method(strings.ToUpper(text))
	return nil
}
