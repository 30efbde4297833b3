package proxy

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
)

// maxPooledFields keeps an unusually large header out of the pool.
const maxPooledFields = 64

// outgoing is the request to the pod. It shares its header's values with the client's.
type outgoing struct {
	request http.Request
	url     url.URL
	header  http.Header
	pair    httputil.ProxyRequest
}

var outgoings = sync.Pool{New: func() any { return &outgoing{header: http.Header{}} }}

// noUserAgent stops net/http from adding its own. It has no spare capacity, so adding a value copies it.
var noUserAgent = []string{""}

// isPlain reports that the request goes to the pod whole, over HTTP/1.1, and opens no tunnel. Most do.
// Nothing uses such a request once its handler has returned, so it needs none of httputil.ReverseProxy's copies.
func (f *forwarding) isPlain(r *http.Request) bool {
	overHTTP1 := f.target.Protocol == Opaque || f.target.Protocol == HTTP1
	return overHTTP1 && !f.body.streamed() && r.Header["Upgrade"] == nil && !isGRPC(r.Header)
}

// forwardPlain has the effect of httputil.ReverseProxy on a plain request.
func (f *forwarding) forwardPlain(w http.ResponseWriter, r *http.Request) {
	out := outgoings.Get().(*outgoing)
	defer out.release()
	out.fill(r)
	f.rewrite(&out.pair)
	if out.header["User-Agent"] == nil {
		out.header["User-Agent"] = noUserAgent
	}
	f.plainClient = w
	resp, err := f.RoundTrip(&out.request)
	if err != nil {
		f.fail(w, r, err)
		return
	}
	defer resp.Body.Close()
	if f.passAnswer(w, resp) != nil {
		panic(http.ErrAbortHandler) // so that the client does not take a part for the whole
	}
}

func (o *outgoing) fill(r *http.Request) {
	o.request, o.url = *r, *r.URL
	o.request.URL, o.request.Header, o.request.Close = &o.url, o.header, false
	o.pair = httputil.ProxyRequest{In: r, Out: &o.request}
	if r.ContentLength == 0 {
		o.request.Body = nil
	}
	for name, values := range r.Header {
		if !isHopByHop(name) && !slices.Contains(forwardingFields[:], name) {
			o.header[name] = slices.Clip(values)
		}
	}
	removeNamed(o.header, r.Header["Connection"])
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		o.header.Set("Te", "trailers")
	}
}

func (o *outgoing) release() {
	if len(o.header) <= maxPooledFields {
		clear(o.header)
		*o = outgoing{header: o.header}
		outgoings.Put(o)
	}
}

// isHopByHop reports whether a field, by its canonical name, is about one connection and must not be passed on.
func isHopByHop(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}

// removeNamed deletes the fields that a Connection field lists.
func removeNamed(header http.Header, connection []string) {
	for _, list := range connection {
		if list == "keep-alive" { // the usual one, which isHopByHop covers
			continue
		}
		for name := range strings.SplitSeq(list, ",") {
			header.Del(textproto.TrimString(name))
		}
	}
}

// addFields takes over the values of from.
func addFields(to, from http.Header) {
	for name, values := range from {
		if earlier := to[name]; len(earlier) > 0 {
			values = slices.Concat(earlier, values)
		}
		to[name] = values
	}
}

// passInterim sends a 1xx answer, whose fields must not stay for the final one.
func passInterim(w http.ResponseWriter, resp *http.Response) {
	header := w.Header()
	own := maps.Clone(header)
	addFields(header, resp.Header)
	w.WriteHeader(resp.StatusCode)
	clear(header)
	maps.Copy(header, own)
}

func (f *forwarding) passAnswer(w http.ResponseWriter, resp *http.Response) error {
	isStream := resp.ContentLength < 0 || isEventStream(resp.Header)
	removeNamed(resp.Header, resp.Header["Connection"])
	maps.DeleteFunc(resp.Header, func(name string, _ []string) bool { return isHopByHop(name) })
	header := w.Header()
	addFields(header, resp.Header)
	if len(resp.Trailer) > 0 {
		header.Add("Trailer", strings.Join(slices.Sorted(maps.Keys(resp.Trailer)), ", "))
	}
	w.WriteHeader(resp.StatusCode)
	if isStream && !f.podBody.hasBegun() {
		flush(w)
	}
	if err := copyAnswer(w, resp.Body, isStream); err != nil {
		return err
	}
	if len(resp.Trailer) > 0 {
		flush(w) // or net/http would give an empty body a length, which leaves no place for a trailer
	}
	for name, values := range resp.Trailer {
		delete(header, name) // an announced name would repeat the value that it had in the header
		header[http.TrailerPrefix+name] = values
	}
	return nil
}

func isEventStream(header http.Header) bool {
	kind := contentType(header)
	return len(kind) >= len(eventStream) && strings.EqualFold(kind[:len(eventStream)], eventStream)
}

// copyAnswer passes each piece of a stream on at once.
func copyAnswer(w http.ResponseWriter, body io.Reader, isStream bool) error {
	buffer := bufferPool{}.Get()
	defer bufferPool{}.Put(buffer)
	for {
		n, readErr := body.Read(buffer)
		if n > 0 {
			if _, err := w.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if isStream {
			flush(w)
		}
		if readErr != nil {
			return readErr
		}
	}
}

func flush(w http.ResponseWriter) {
	_ = http.NewResponseController(w).Flush() // a client that has left shows in the next write
}
