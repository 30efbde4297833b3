package timeline

import (
	"net/netip"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/evenkeel-project/evenkeel/internal/kube/delivery"
)

// RequestIDHeader is the header by which a Delivery names an HTTP request.
const RequestIDHeader = delivery.RequestIDHeader

// DeliveryFailure says why the proxy could not deliver a connection or a request.
type DeliveryFailure = delivery.Failure

// The ways in which a delivery fails.
const (
	NoPod    DeliveryFailure = "no-pod"    // the Service had no endpoint
	Refused  DeliveryFailure = "refused"   // the pod did not accept the connection
	NoAnswer DeliveryFailure = "no-answer" // the pod took the request, and the connection broke before an answer
)

// Delivery says which pod the proxy chose for a client's connection or request.
// If the delivery then fails, a second Delivery repeats the first with a Failure.
type Delivery struct {
	Time   time.Time      `json:"time"`
	Client netip.AddrPort `json:"client"`
	// PerRequest is set where the proxy chooses a pod for each HTTP request, and not for a whole connection.
	PerRequest bool            `json:"perRequest,omitempty"`
	RequestID  string          `json:"requestId,omitempty"`
	Pod        string          `json:"pod,omitempty"`
	UID        types.UID       `json:"uid,omitempty"`
	Failure    DeliveryFailure `json:"failure,omitempty"`
	// Pooled is set if the failure was that of a connection from a modelled proxy's pool.
	Pooled bool `json:"pooled,omitempty"`
	// Overdue is set if the time ran out while a modelled proxy waited for a pod whose address was there.
	Overdue bool `json:"overdue,omitempty"`
}

// TraceBatch is one line of the stream GET services/NAME/trace.
type TraceBatch struct {
	// Until is the server's time. Every earlier delivery is in this batch or an earlier one, or was dropped.
	Until      time.Time  `json:"until"`
	Deliveries []Delivery `json:"deliveries,omitempty"`
	// Dropped counts the deliveries that were left out because the reader was too slow.
	Dropped int `json:"dropped,omitempty"`
}
