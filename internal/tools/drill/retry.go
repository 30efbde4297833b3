package drill

import (
	"net/http"
	"strings"
	"time"
)

// retryDelays are the waits before each further try of an API call.
var retryDelays = []time.Duration{100 * time.Millisecond, 400 * time.Millisecond, time.Second, 2 * time.Second}

// retrying repeats an API call that failed through the server or the network. Drill's patches set
// fixed values, and its evictions and deletions name the pod's UID, so a second one does no harm.
type retrying struct{ next http.RoundTripper }

func (r retrying) RoundTrip(request *http.Request) (*http.Response, error) {
	isPost := request.Method == http.MethodPost
	creates := isPost && !strings.HasSuffix(request.URL.Path, "/eviction")
	response, err := r.next.RoundTrip(request)
	for _, delay := range retryDelays {
		// An eviction's 500 is an answer: two PodDisruptionBudgets cover the pod.
		refused := err == nil && isPost && response.StatusCode == http.StatusInternalServerError
		answered := err == nil && response.StatusCode < http.StatusInternalServerError
		if creates || refused || answered {
			break
		}
		select {
		case <-request.Context().Done():
			return response, err
		case <-time.After(delay):
		}
		if err == nil {
			response.Body.Close()
		}
		again := request.Clone(request.Context())
		if request.GetBody != nil {
			if again.Body, err = request.GetBody(); err != nil {
				return nil, err
			}
		}
		response, err = r.next.RoundTrip(again)
	}
	return response, err
}
