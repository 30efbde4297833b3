package nginx

import (
	"regexp"
	"strconv"

	"golang.org/x/net/http/httpguts"
)

// Canary takes a part of the requests for another Ingress's paths. The header decides first, then the cookie.
type Canary struct {
	// Header and Cookie choose the canary with the value "always", and avoid it with "never".
	Header, Cookie string
	// HeaderValue, if set, matches the values of Header that choose the canary, in place of those two.
	HeaderValue *regexp.Regexp
	// Of the other requests, the canary gets Weight in Total.
	Weight, Total uint32
}

const usualTotalWeight = 100

func (r *reader) canary() *Canary {
	// A faulty value counts as true, since the other reading could give the canary every request.
	if r.text("canary") == "" || !r.flag("canary", true) {
		return nil
	}
	canary := &Canary{
		Header: r.token("canary-by-header"), Cookie: r.token("canary-by-cookie"),
		Total: max(r.weight("canary-weight-total"), usualTotalWeight),
	}
	canary.Weight = min(r.weight("canary-weight"), canary.Total)
	pattern := r.text("canary-by-header-pattern")
	if value := r.text("canary-by-header-value"); value != "" {
		pattern = "^" + regexp.QuoteMeta(value) + "$"
	}
	if pattern == "" {
		return canary
	}
	var err error
	canary.HeaderValue, err = regexp.Compile(pattern)
	if err != nil {
		r.refuse("canary-by-header-pattern", "is not a regular expression in RE2's syntax")
		canary.Header = ""
	}
	return canary
}

func (r *reader) token(name string) string {
	if r.text(name) != "" && !httpguts.ValidHeaderFieldName(r.text(name)) {
		r.refuse(name, "is not the name of a header or a cookie")
		return ""
	}
	return r.text(name)
}

func (r *reader) weight(name string) uint32 {
	if r.text(name) == "" {
		return 0
	}
	weight, err := strconv.ParseUint(r.text(name), 10, 32)
	if err != nil {
		r.refuse(name, `is not a whole number such as "10"`)
		return 0
	}
	return uint32(weight)
}
