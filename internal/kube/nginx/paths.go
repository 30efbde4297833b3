package nginx

import (
	"cmp"
	"net/url"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

// PathRegexp compiles an Ingress's path for a host with regular expressions: it ignores case, and matches a start.
func PathRegexp(path string) (*regexp.Regexp, error) {
	return regexp.Compile("(?is)^" + cmp.Or(path, "/"))
}

// LiteralPrefix is the part of such a path that comes before its first special character.
func LiteralPrefix(path string) string {
	if special := strings.IndexAny(path, `.*?+|()[]{}^$\`); special >= 0 {
		return path[:special]
	}
	return path
}

// Substitution is rewrite-target, for one path of an Ingress.
type Substitution struct {
	Pattern *regexp.Regexp
	Target  string
}

// Substitution returns nil if requests for the Ingress's path are not rewritten.
func (s *Settings) Substitution(path string) *Substitution {
	pattern, err := PathRegexp(path)
	if err != nil || s.RewriteTarget == "" || s.RewriteTarget == path {
		return nil
	}
	return &Substitution{Pattern: pattern, Target: s.RewriteTarget}
}

// Apply takes and returns a decoded path and an encoded query. It changes neither if Pattern does not match.
func (s *Substitution) Apply(path, query string) (newPath, newQuery string) {
	groups := s.Pattern.FindStringSubmatch(path)
	if groups == nil {
		return path, query
	}
	target, dropsQuery := strings.CutSuffix(s.Target, "?")
	if dropsQuery {
		query = ""
	}
	target, ownQuery, _ := strings.Cut(target, "?")
	if ownQuery != "" {
		query = strings.TrimSuffix(fillGroups(ownQuery, groups, url.QueryEscape)+"&"+query, "&")
	}
	return fillGroups(target, groups, func(text string) string { return text }), query
}

// fillGroups reads $1 as nginx does: one digit, whatever follows. Read has refused any other $.
func fillGroups(template string, groups []string, encode func(string) string) string {
	var text strings.Builder
	for {
		before, after, _ := strings.Cut(template, "$")
		text.WriteString(before)
		if after == "" {
			return text.String()
		}
		text.WriteString(encode(numbered(groups, after[0])))
		template = after[1:]
	}
}

// SamplePath returns a short path that an Ingress's regular expression matches, such as /shop/ for /shop(/|$)(.*).
// It is empty if none is found.
func SamplePath(path string) string {
	parsed, err := syntax.Parse(path, syntax.Perl)
	if err != nil {
		return ""
	}
	found := "/" + strings.TrimPrefix(sample(parsed), "/") // as for /?(.*)
	if pattern, err := PathRegexp(path); err != nil || !pattern.MatchString(found) {
		return ""
	}
	return (&url.URL{Path: found}).EscapedPath()
}

func sample(pattern *syntax.Regexp) string {
	switch pattern.Op {
	case syntax.OpLiteral:
		return string(pattern.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "." // more often than not, a dot that was not escaped
	case syntax.OpCharClass:
		return sampleOfClass(pattern.Rune)
	case syntax.OpCapture, syntax.OpAlternate:
		return sample(pattern.Sub[0])
	case syntax.OpPlus:
		return sampleOfRepeated(pattern.Sub[0], 1)
	case syntax.OpRepeat:
		return sampleOfRepeated(pattern.Sub[0], pattern.Min)
	case syntax.OpConcat:
		var text strings.Builder
		for _, part := range pattern.Sub {
			text.WriteString(sample(part))
		}
		return text.String()
	default:
		return ""
	}
}

func sampleOfRepeated(pattern *syntax.Regexp, times int) string {
	one := sample(pattern)
	if pattern.Op == syntax.OpAnyChar || pattern.Op == syntax.OpAnyCharNotNL {
		one = "a"
	}
	return strings.Repeat(one, times)
}

// sampleOfClass takes pairs of first and last characters.
func sampleOfClass(ranges []rune) string {
	for _, plain := range "a1A/" {
		for pair := range slices.Chunk(ranges, 2) {
			if pair[0] <= plain && plain <= pair[1] {
				return string(plain)
			}
		}
	}
	if i := slices.IndexFunc(ranges, unicode.IsPrint); i >= 0 {
		return string(ranges[i])
	}
	return ""
}
