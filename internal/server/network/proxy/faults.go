package proxy

import (
	"bytes"
	"net/http"
)

// isServerFault reports whether a gRPC status blames the server, as a 5xx does in HTTP.
func isServerFault(fields http.Header) bool {
	status := fields["Grpc-Status"]
	if len(status) == 0 {
		return false
	}
	const (
		unknown, deadlineExceeded, unimplemented = "2", "4", "12"
		internal, unavailable, dataLoss          = "13", "14", "15"
	)
	switch status[0] {
	case unknown, deadlineExceeded, unimplemented, internal, unavailable, dataLoss:
		return true
	}
	return false
}

// countAnswer counts the start of an answer. Unless that has failed already, countEnding looks at the rest.
func (f *forwarding) countAnswer(resp *http.Response) {
	f.flow.Answered()
	if resp.StatusCode >= http.StatusInternalServerError || isServerFault(resp.Header) {
		f.flow.AnswerFailed()
		return
	}
	f.soundSoFar = resp
}

// countEnding counts an answer that the pod broke off, or ended with a fault in its trailer.
func (f *forwarding) countEnding(r *http.Request) {
	if f.soundSoFar == nil || f.answer == nil {
		return
	}
	clientLeft := r.Context().Err() != nil && !ranOutOfTime(r)
	brokeOff := f.answer.broken && !clientLeft
	if brokeOff || isServerFault(f.soundSoFar.Trailer) {
		f.flow.AnswerFailed()
	}
}

// countLoss counts a request that got no answer, even if its client gave up first: that is how a hung pod shows.
func (f *forwarding) countLoss(r *http.Request) {
	refusedByRule := cutoffOf(r) != nil && !ranOutOfTime(r)
	if !refusedByRule {
		f.flow.Unanswered()
	}
}

func ranOutOfTime(r *http.Request) bool {
	cutoff := cutoffOf(r)
	return cutoff != nil && cutoff.Status == http.StatusGatewayTimeout
}

// countUnanswered is called when either side of a plain TCP connection ends.
func (r *relay) countUnanswered() {
	if r.owesHTTP.Swap(false) {
		r.flow.Unanswered()
	}
}

// isHTTPRequest reports whether bytes on a plain TCP connection start with an HTTP/1 request line.
func isHTTPRequest(data []byte) bool {
	if len(data) == 0 || data[0] < 'A' || data[0] > 'Z' {
		return false
	}
	line, _, _ := bytes.Cut(data, []byte("\r"))
	return bytes.HasSuffix(line, []byte(" HTTP/1.1")) || bytes.HasSuffix(line, []byte(" HTTP/1.0"))
}

// countReply counts the pod's bytes if they start the final answer to an HTTP/1 request.
func (r *relay) countReply(data []byte) {
	if !r.owesHTTP.Load() {
		return
	}
	const statusAt = len("HTTP/1.1 ")
	if len(data) <= statusAt || !bytes.HasPrefix(data, []byte("HTTP/1.")) {
		r.owesHTTP.Store(false)
		return
	}
	class := data[statusAt]
	if class == '1' && !bytes.HasPrefix(data[statusAt:], []byte("101")) {
		if _, rest, _ := cutHeader(data); len(rest) > 0 {
			r.countReply(rest)
		}
		return
	}
	r.owesHTTP.Store(false)
	r.flow.Answered()
	if class == '5' {
		r.flow.AnswerFailed()
	}
}
