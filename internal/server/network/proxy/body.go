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
	held    []byte
	stream  io.Reader
	account *account
	cost    int64

	mu sync.Mutex
	// control is nil when no deadline may be set: for gRPC, after the body's end and after the handler's.
	control  *http.ResponseController
	finished bool
	onSent   func()
}

func (b *requestBody) take(w http.ResponseWriter, r *http.Request, account *account) error {
	b.account = account
	if r.ContentLength == 0 {
		return nil
	}
	control := http.NewResponseController(w)
	if r.ContentLength > 0 && r.ContentLength <= maxHeldBody {
		_ = control.SetReadDeadline(time.Now().Add(stallLimit)) // lifted by the server at the body's end
		b.cost = r.ContentLength
		account.stall(b.cost)
		defer account.resume(0)
		var err error
		b.held, err = io.ReadAll(r.Body) // grows with what arrives, whatever length was announced
		return err
	}
	b.stream, b.cost = r.Body, uploadCost
	account.add(b.cost)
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
		b.account.stall(0)
		defer b.account.resume(0)
	}
	b.mu.Unlock()
	n, err := b.stream.Read(p)
	if err != nil {
		b.mu.Lock()
		b.control = nil
		if b.onSent != nil {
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
	b.onSent = fn
	if fn != nil && !b.streamed() {
		fn()
	}
}

func (b *requestBody) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finished = true
	b.account.add(-b.cost)
}
