package router

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// maxHostName is more than DNS allows. It bounds the work of trying wildcards.
const maxHostName = 512

// HostName is the name in a Host header, in lower case and without a port or final dots.
func HostName(header string) string {
	name, _, _ := strings.Cut(header, ":")
	if strings.HasPrefix(header, "[") {
		name = (&url.URL{Host: header}).Hostname()
	}
	return strings.ToLower(strings.TrimRight(name, "."))
}

// PlainForm merges the slashes and resolves the dots of a decoded path. It is what rules are matched against.
func PlainForm(p string) string {
	if p == "" {
		return "/"
	}
	clean := path.Clean(p)
	if clean != "/" && strings.HasSuffix(p, "/") {
		if p[:len(p)-1] == clean {
			return p // saves an allocation
		}
		clean += "/"
	}
	return clean
}

// forwardedForm is the path that the pod gets: as it was sent, unless it has dots to resolve or starts with two
// slashes. Pods disagree on what those mean; some take //public/admin for the path /admin on the host "public".
func forwardedForm(p string) string {
	endsInDots := strings.HasSuffix(p, "/.") || strings.HasSuffix(p, "/..")
	hasDots := endsInDots || strings.Contains(p, "/./") || strings.Contains(p, "/../")
	if p == "" || strings.HasPrefix(p, "//") || hasDots {
		return PlainForm(p)
	}
	return p
}

var (
	pathParameter = regexp.MustCompile(`;[^/]*`)
	padding       = regexp.MustCompile(`\x00.*|[\x01-\x20]+(/|$)`)
	escape        = regexp.MustCompile(`%[[:xdigit:]]{2}`)
)

// quirks are ways in which some servers read a path, in the order in which they would apply.
var quirks = []func(string) string{
	func(p string) string { return escape.ReplaceAllStringFunc(p, unescapeOne) }, // decodes twice
	func(p string) string { return strings.ReplaceAll(p, `\`, "/") },
	func(p string) string { return pathParameter.ReplaceAllString(p, "") }, // as Java's servlet containers do
	func(p string) string { return padding.ReplaceAllString(p, "$1") },
	PlainForm,
}

func unescapeOne(escaped string) string {
	decoded, _ := url.PathUnescape(escaped) // the pattern matches only valid escapes
	return decoded
}

// hasQuirks reports whether servers differ on a decoded path.
func hasQuirks(p string) bool {
	return strings.ContainsFunc(p, func(r rune) bool { return r <= ' ' || r == '%' || r == '\\' || r == ';' })
}

// otherReadings lists what a pod may take a decoded path for, under any combination of quirks.
func otherReadings(p string) []string {
	// A reading that still has doubled slashes is in the list in its plain form too.
	return slices.DeleteFunc(readingsUnder(quirks, p), func(reading string) bool {
		return strings.Contains(reading, "//")
	})
}

func readingsUnder(quirks []func(string) string, p string) []string {
	readings := []string{p}
	for _, quirk := range quirks {
		for _, reading := range readings {
			if changed := quirk(reading); !slices.Contains(readings, changed) {
				readings = append(readings, changed)
			}
		}
	}
	return readings
}

// climbs reports whether a pod could find a ".." segment in a decoded path.
func climbs(p string) bool {
	hasDots := func(reading string) bool { return strings.Contains(reading+"/", "/../") }
	if !hasQuirks(p) {
		return hasDots(p)
	}
	return slices.ContainsFunc(readingsUnder(quirks[:len(quirks)-1], p), hasDots)
}
