package why

import (
	"regexp"
	"strings"
)

// The summaries that rules tell apart.
const (
	refused      = "connection refused"
	noGRPC       = "no gRPC connection was made"
	unreachable  = "no connection was made"
	plainPort    = "the port speaks plain HTTP"
	tlsPort      = "the port speaks TLS"
	timedOut     = "no answer in time"
	hungUp       = "the connection was closed"
	redirectLoop = "too many redirects"
	stalledBody  = "the answer stalled in its body"
	noProgram    = "the program cannot be run"
	badPortName  = "the port's name is unknown"
	offHost      = "redirected to another host"
)

var (
	statusCode = regexp.MustCompile(`^HTTP probe failed with statuscode: (\d{3})$`)
	summaries  = []struct {
		pattern *regexp.Regexp
		summary string
	}{
		{regexp.MustCompile(`^Probe terminated redirects`), offHost},
		{regexp.MustCompile(`strconv\.Atoi|^port ".*" not found`), badPortName},
		{regexp.MustCompile(`while reading body`), stalledBody},
		{regexp.MustCompile(`exec: ".*": .*(executable file not found|no such file|permission denied)`), noProgram},
		{regexp.MustCompile(`(?i)connection refused`), refused},
		{regexp.MustCompile(`failed to connect service`), noGRPC}, // a closed port and a TLS port look alike
		{regexp.MustCompile(`dial tcp \S+: (i/o timeout|connect: no route to host)`), unreachable},
		{regexp.MustCompile(`malformed HTTP response "\\x15\\x03`), tlsPort},
		{regexp.MustCompile(`deadline exceeded|Client\.Timeout|i/o timeout|timed out|^timeout: `), timedOut},
		{regexp.MustCompile(`stopped after \d+ redirects`), redirectLoop},
		{regexp.MustCompile(`connection reset|: EOF$`), hungUp},
		{regexp.MustCompile(`HTTP response to HTTPS client`), plainPort},
		{regexp.MustCompile(`NOT_SERVING`), "gRPC NOT_SERVING"},
	}
)

// SummarizeProbe restates a probe's or a hook's message in fixed words, which hold nothing
// that the pod wrote but a status code. It is empty for a message that it does not know.
func SummarizeProbe(message string) string {
	message = strings.TrimSpace(message)
	if match := statusCode.FindStringSubmatch(message); match != nil {
		return "HTTP " + match[1]
	}
	for _, known := range summaries {
		if known.pattern.MatchString(message) {
			return known.summary
		}
	}
	return ""
}
