package proxy

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"time"
)

// maxHeldBody is the largest body that is read before a pod is chosen, and so can be sent again.
const maxHeldBody = 64 << 10

// requestBody is a client's body: held whole if it is small, and otherwise streamed under stallLimit.
type requestBody struct {
	held   []byte
	stream io.Reader

	mu sync.Mutex
	// control is nil when no deadline may be set: for gRPC, after the body's end and after the handler's.
	control  *http.ResponseController
	finished bool
	onSent   func()
}

func (b *requestBody) take(w http.ResponseWriter, r *http.Request) error {
	if r.ContentLength == 0 {
		return nil
	}
	control := http.NewResponseController(w)
	if r.ContentLength > 0 && r.ContentLength <= maxHeldBody {
		_ = control.SetReadDeadline(time.Now().Add(stallLimit)) // lifted by the server at the body's end
		b.held = make([]byte, r.ContentLength)
		_, err := io.ReadFull(r.Body, b.held)
		return err
	}
	b.stream = r.Body
	if !isGRPC(r.Header) {
		b.control = control
	}
	return control.EnableFullDuplex()
}

func (b *requestBody) streamed() bool { return b.stream != nil }

// open gives the body for one attempt. Closing it leaves the client's open for the next.
func (b *requestBody) open() io.ReadCloser {
	if b.streamed() {
		return io.NopCloser(b)
	}
	return io.NopCloser(bytes.NewReader(b.held))
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	if b.finished {
		b.mu.Unlock()
		return 0, http.ErrBodyReadAfterClose
	}
	if b.control != nil {
		_ = b.control.SetReadDeadline(time.Now().Add(stallLimit))
	}
	b.mu.Unlock()
	n, err := b.stream.Read(p)
	if err != nil {
		b.mu.Lock()
		if b.control = nil; b.onSent != nil {
			b.onSent()
		}
		b.mu.Unlock()
	}
	return n, err
}

// whenSent runs fn once the client has sent all of the body, in place of any earlier fn.
func (b *requestBody) whenSent(fn func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.onSent = fn; fn != nil && !b.streamed() {
		fn()
	}
}

func (b *requestBody) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finished = true
}
