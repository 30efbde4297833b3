package api

import (
	"fmt"
	"io"
	"mime"
	"net/http"
	"reflect"
	"time"

	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-project/evenkeel/internal/kube"
	"github.com/evenkeel-project/evenkeel/internal/server/registry"
)

// Requests with bodies share two budgets of memory, and wait their turn when one is spent.
// They are apart so that a client that sends slowly holds up no small write.
const (
	receivingBytes = 24 << 20
	decodingBytes  = 48 << 20
	// A body up to this size costs no more than its connection's buffers, and is read at once.
	smallBodyBytes = 16 << 10

	// A write copies an object several times: to decode, patch, find its owners, compare and encode it.
	copiesPerWrite = 10
	bytesPerValue  = 100
)

type memoryBudgets struct{ receiving, decoding *semaphore.Weighted }

func newMemoryBudgets() memoryBudgets {
	return memoryBudgets{semaphore.NewWeighted(receivingBytes), semaphore.NewWeighted(decodingBytes)}
}

var errBodyTooLarge = apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", maxBodyBytes))

// readBody returns the request's body and its media type, once there is memory to work on it.
func (c *call) readBody() (body []byte, mediaType string, err error) {
	if body, err = c.receive(); err != nil {
		return nil, "", err
	}
	mediaType = runtime.ContentTypeJSON
	if header := c.request.Header.Get("Content-Type"); header != "" {
		mediaType, _, _ = mime.ParseMediaType(header) // an unreadable one is empty, and so unsupported
	}
	values := c.countValues(body, mediaType)
	if values > maxBodyValues {
		return nil, "", apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
			"the body has about %d keys and values, and the limit is %d; split the object", values, maxBodyValues))
	}
	size := len(body) + values*bytesPerValue + c.storedSize()
	return body, mediaType, c.reserve(c.server.memory.decoding, min(int64(size)*copiesPerWrite, decodingBytes))
}

func (c *call) receive() ([]byte, error) {
	length := c.request.ContentLength
	if length > maxBodyBytes {
		return nil, errBodyTooLarge
	}
	if length < 0 {
		length = maxBodyBytes
	}
	if length > smallBodyBytes {
		if err := c.reserve(c.server.memory.receiving, length); err != nil {
			return nil, err
		}
		// The wait was not the client's doing. If the connection has gone, reading says so.
		_ = http.NewResponseController(c.writer).SetReadDeadline(time.Now().Add(transferTimeout))
	}
	body, err := io.ReadAll(io.LimitReader(c.request.Body, maxBodyBytes+1))
	if err != nil {
		return nil, apierrors.NewBadRequest("cannot read the request's body: " + err.Error())
	}
	if len(body) > maxBodyBytes {
		return nil, errBodyTooLarge
	}
	return body, nil
}

func (c *call) countValues(body []byte, mediaType string) int {
	if mediaType != runtime.ContentTypeProtobuf || c.endpoint.body == nil {
		return kube.CountValues(string(body))
	}
	// Decoding reports these errors.
	envelope, _ := openEnvelope(body)
	values, _ := scanProtobuf(envelope.Raw, reflect.TypeOf(c.endpoint.body.New()), 0)
	return values
}

// storedSize is the size of the object that the request changes: a small patch of a large object is large work.
func (c *call) storedSize() int {
	if c.name == "" || c.resource.stored == nil {
		return 0
	}
	stored, err := c.server.registry.Get(c.resource.stored, c.namespace, c.name)
	if err != nil {
		return 0
	}
	return registry.MemorySize(stored)
}

// reserve takes bytes from a budget until the answer is ready.
func (c *call) reserve(budget *semaphore.Weighted, bytes int64) error {
	if err := budget.Acquire(c.request.Context(), bytes); err != nil {
		return apierrors.NewServiceUnavailable("the request ended while it waited for other large requests")
	}
	c.reservations = append(c.reservations, func() { budget.Release(bytes) })
	return nil
}

func (c *call) releaseMemory() {
	for _, release := range c.reservations {
		release()
	}
	c.reservations = nil
}
