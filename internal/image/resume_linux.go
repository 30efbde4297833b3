package image

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const maxResumptions = 5

// resumable is a download that goes on where it was cut. Its digest shows whether the parts fit.
type resumable struct {
	io.ReadCloser
	transport   http.RoundTripper
	request     *http.Request
	offset      int64
	resumptions int
}

func (r *resumable) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	r.offset += int64(n)
	cut := err != nil && !errors.Is(err, io.EOF) && r.request.Context().Err() == nil
	if cut && r.resume() {
		return n, nil
	}
	return n, err
}

func (r *resumable) resume() bool {
	if r.resumptions == maxResumptions {
		return false
	}
	r.resumptions++
	again := r.request.Clone(r.request.Context())
	again.Header.Set("Range", fmt.Sprintf("bytes=%d-", r.offset))
	response, err := r.transport.RoundTrip(again)
	if err != nil {
		return false
	}
	fits := response.StatusCode == http.StatusPartialContent &&
		strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", r.offset))
	if response.StatusCode == http.StatusOK { // the server knows no ranges
		_, err = io.CopyN(io.Discard, response.Body, r.offset)
		fits = err == nil
	}
	if !fits {
		response.Body.Close()
		return false
	}
	r.Close()
	r.ReadCloser = response.Body
	return true
}
