package router

import (
	"net/http"
	"regexp"
	"strings"
)

// Match is what a request must have, all of it. The zero value matches every request.
type Match struct {
	Path    PathMatch
	Method  string
	Headers []ValueMatch
	Query   []ValueMatch
}

// PathKind says how a PathMatch compares.
type PathKind int

// The kinds.
const (
	PathPrefix       PathKind = iota // whole segments; a final slash in Value means nothing
	PathExact                        // the whole path
	PathStringPrefix                 // /img also matches /img2
	PathRegexp                       // Regexp, which brings its own anchors
)

// PathMatch is compared with a path's PlainForm.
type PathMatch struct {
	Kind PathKind
	// Value is in plain form. For PathRegexp it is the literal start, and only its length counts.
	Value  string
	Regexp *regexp.Regexp
}

// ValueMatch asks for a header or a query parameter that equals Value, or matches Regexp if that is set.
type ValueMatch struct {
	Name, Value string
	Regexp      *regexp.Regexp
}

func (m *Match) matches(r *http.Request, path string) bool {
	return m.Path.Matches(path) && m.matchesBesidesPath(r)
}

func (m *Match) matchesBesidesPath(r *http.Request) bool {
	if m.Method != "" && m.Method != r.Method {
		return false
	}
	for _, want := range m.Headers {
		values := r.Header.Values(want.Name)
		if strings.EqualFold(want.Name, "Host") {
			values = []string{r.Host}
		}
		if len(values) == 0 || !want.matches(strings.Join(values, ",")) {
			return false
		}
	}
	if len(m.Query) == 0 {
		return true
	}
	query := r.URL.Query()
	for _, want := range m.Query {
		if !query.Has(want.Name) || !want.matches(query.Get(want.Name)) {
			return false
		}
	}
	return true
}

// Matches takes a path in plain form.
func (m *PathMatch) Matches(path string) bool {
	switch m.Kind {
	case PathExact:
		return path == m.Value
	case PathStringPrefix:
		return strings.HasPrefix(path, m.Value)
	case PathRegexp:
		return m.Regexp.MatchString(path)
	default:
		rest, found := strings.CutPrefix(path, m.Value[:m.Length()])
		endsSegment := rest == "" || rest[0] == '/'
		return found && endsSegment
	}
}

// Length is that of Value without final slashes. The longer path is the more specific.
func (m *PathMatch) Length() int { return len(strings.TrimRight(m.Value, "/")) }

func (m *ValueMatch) matches(value string) bool {
	if m.Regexp != nil {
		return m.Regexp.MatchString(value)
	}
	return value == m.Value
}
