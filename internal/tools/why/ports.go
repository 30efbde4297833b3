package why

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/cause"
	"github.com/evenkeel-project/evenkeel/internal/tools/role"
)

// portState is what a port does with a connection from inside its pod.
type portState int

const (
	portUnknown portState = iota // not tried, closed, or it hung up or kept silent
	portSpeaksTLS
	portSpeaksPlain
)

// probedPort is the pod's port that a probe connects to, or 0.
func (c *container) probedPort(spec *corev1.Probe) int {
	switch {
	case spec == nil:
	case spec.HTTPGet != nil && spec.HTTPGet.Host == "":
		return c.port(spec.HTTPGet.Port)
	case spec.TCPSocket != nil && spec.TCPSocket.Host == "":
		return c.port(spec.TCPSocket.Port)
	case spec.GRPC != nil:
		return int(spec.GRPC.Port)
	}
	return 0
}

func isPlainHTTP(spec *corev1.Probe) bool {
	return spec != nil && spec.HTTPGet != nil && spec.HTTPGet.Scheme != corev1.URISchemeHTTPS
}

// portsInDoubt are the probed ports of a running container that is unready or has been restarted.
func (c *container) portsInDoubt() (ports []int) {
	well := c.status.Ready && c.status.RestartCount == 0
	if well || c.status.State.Running == nil {
		return nil
	}
	for _, kind := range probeKinds {
		if port := c.probedPort(c.probe(kind)); port != 0 && !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return ports
}

// examinePort begins a TLS handshake. A plain server gives itself away by answering with something else.
func (c *Cluster) examinePort(ctx context.Context, p *pod, port int) portState {
	conn, err := c.forward(ctx, p, port)
	if err != nil {
		p.snapshot.addNote(noPortForward)
		return portUnknown
	}
	err = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2", "http/1.1"}}).Handshake()
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	refusal, isNetworkError := errors.AsType[*net.OpError](err)
	sentAlert := isNetworkError && refusal.Op == "remote error"
	switch {
	case err == nil, sentAlert:
		return portSpeaksTLS
	case notTLS:
		return portSpeaksPlain
	}
	return portUnknown
}

// speaksTLS also goes by the pod's replicas, since not every pod is tried and some are between restarts.
func (p *pod) speaksTLS(port int) bool {
	return p.ports[port] == portSpeaksTLS || slices.ContainsFunc(p.snapshot.allPods, func(other *pod) bool {
		isReplica := len(p.owners) > 0 && len(other.owners) > 0 && p.owners[0] == other.owners[0]
		sameRevision := p.Labels[appsv1.ControllerRevisionHashLabelKey] ==
			other.Labels[appsv1.ControllerRevisionHashLabelKey]
		return isReplica && sameRevision && other.ports[port] == portSpeaksTLS
	})
}

// failedProbe is a probe's last failure on one instance of a container.
type failedProbe struct {
	kind    string
	failure timeline.Record
	// began is no later than the start of the attempt.
	began time.Time
	log   logChoice
}

// whyProbeMisses explains a probe that cannot pass, or may not, although the server is up.
func (c *container) whyProbeMisses(probe failedProbe) (f Finding, ok bool) {
	spec, summary := c.probe(probe.kind), SummarizeProbe(probe.failure.Message)
	port := c.probedPort(spec)
	if port == 0 {
		return f, false
	}
	plainHTTP := isPlainHTTP(spec)
	plainProbe := plainHTTP || spec.GRPC != nil
	// Some servers take both protocols on one port, so a real answer to the probe clears it.
	wasAnswered := strings.HasPrefix(summary, "HTTP ") || strings.HasPrefix(summary, "gRPC ")
	understood := wasAnswered && summary != "HTTP 400"
	mayBeTLS := summary != refused && summary != timedOut && !understood
	listened, saidSo := c.saidItListens(probe.log, port)
	wasUp := saidSo && listened.Before(probe.began)
	hint := role.SignOfTLS(c.Container)
	switch {
	case summary == plainPort:
		return c.finding(cause.ProbeWrongProtocol, fmt.Sprintf("%s speaks plain HTTP on port %d, and its %s probe "+
			"speaks TLS, so the probe can never pass.", c.title(), port, probe.kind)).
			withRemedy("Remove scheme: HTTPS from the probe."), true
	case summary == tlsPort, plainProbe && mayBeTLS && c.pod.speaksTLS(port):
		f = c.finding(cause.ProbeWrongProtocol, fmt.Sprintf("%s speaks TLS on port %d, and its %s probe "+
			"speaks plain text, so the probe can never pass.", c.title(), port, probe.kind))
		if c.pod.speaksTLS(port) {
			f.note("Tried just now through a port-forward, the port answered a TLS handshake.")
		}
		if plainHTTP {
			f.Remedy = "Add scheme: HTTPS to the probe."
		}
		return f, true
	case !wasUp:
		return f, false
	case summary == noGRPC && hint != "" && c.pod.ports[port] != portSpeaksPlain:
		f = c.finding(cause.ProbeWrongProtocol, fmt.Sprintf("%s was up, yet its %s probe got no gRPC connection. "+
			"Most likely port %d speaks TLS, and the probe speaks only plain text.", c.title(), probe.kind, port))
		f.note("%s", hint)
	case summary == noGRPC:
		f = c.finding(cause.CannotTell, fmt.Sprintf("%s seems to have been up, yet its %s probe got no gRPC "+
			"connection. I cannot tell whether port %d speaks TLS, or is open only on 127.0.0.1.",
			c.title(), probe.kind, port)).
			withRemedy("Check that the port speaks plain gRPC on 0.0.0.0. More time to start is unlikely to help.")
	default:
		return f, false
	}
	f.note("Its log said %s that it listens on port %d, before the probe failed.", c.pod.ago(listened), port)
	return f, true
}

// whyRefusedThoughUp explains a kill for refused connections, of a server that said that it listened.
func (c *container) whyRefusedThoughUp(probe failedProbe) (f Finding, ok bool) {
	port := c.probedPort(c.probe(probe.kind))
	listened, saidSo := c.saidItListens(probe.log, port)
	if SummarizeProbe(probe.failure.Message) != refused || port == 0 {
		return f, false
	}
	if !saidSo {
		return c.whyRefusedBesideOpenPort(probe, port)
	}
	if !listened.Before(probe.began) {
		return f, false
	}
	onLoopback := regexp.MustCompile(fmt.Sprintf(`(127\.0\.0\.1|localhost|\[::1\]):%d\b`, port))
	namesLoopback := slices.ContainsFunc(c.pod.logs[logName{c.Name, probe.log}],
		func(line logLine) bool { return line.time.Equal(listened) && onLoopback.MatchString(line.text) })
	if namesLoopback {
		f = c.finding(cause.ProbeWrongAddress, fmt.Sprintf("%s was killed by its %s probe, which connects to the "+
			"pod's address, while its log says that it listens on loopback.", c.title(), probe.kind))
	} else {
		f = c.finding(cause.CannotTell, fmt.Sprintf("%s was killed by its %s probe, which was refused after the "+
			"server said that it listened. I cannot tell whether it listens only on 127.0.0.1, or had stopped "+
			"listening.", c.title(), probe.kind)).
			withRemedy("Check that it listens on 0.0.0.0. More time to start is unlikely to help.")
	}
	f.note("Its log said %s that it listens on port %d, before the probe failed.", c.pod.ago(listened), port)
	return f, true
}

// whyRefusedBesideOpenPort explains a kill for refused connections, of a server that named only another port.
func (c *container) whyRefusedBesideOpenPort(probe failedProbe, probed int) (f Finding, ok bool) {
	open, listened := c.firstPortAnnounced(probe.log)
	if open == 0 || !listened.Before(probe.began) {
		return f, false
	}
	f = c.finding(cause.CannotTell, fmt.Sprintf("%s was killed by its %s probe, which was refused on port %d, while "+
		"its log says that it listens on port %d. I cannot tell whether the probe has the wrong port, or a second "+
		"port had yet to open.", c.title(), probe.kind, probed, open)).
		withRemedy(fmt.Sprintf("If it serves only on port %d, make that the probe's port. "+
			"More time to start helps only if port %d opens later.", open, probed))
	f.note("Its log said %s that it listens on port %d, before the probe failed.", c.pod.ago(listened), open)
	return f, true
}
