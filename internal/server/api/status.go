package api

import (
	"errors"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	errNoSuchPath = statusError(http.StatusNotFound, metav1.StatusReasonNotFound,
		"the server could not find the requested resource")
	errNoSuchVerb = statusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
		"the server does not allow this method on the requested resource")
)

func statusError(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{
		ErrStatus: metav1.Status{
			Status:  metav1.StatusFailure,
			Code:    code,
			Reason:  reason,
			Message: message,
			Details: &metav1.StatusDetails{},
		},
	}
}

var statusType = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}

func statusOf(err error) *metav1.Status {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		known = apierrors.NewInternalError(err)
	}
	status := known.Status()
	status.TypeMeta = statusType
	return &status
}

// orBadRequest blames the client for an error that does not say whose fault it is.
func orBadRequest(err error) error {
	if _, known := errors.AsType[*apierrors.StatusError](err); known || err == nil {
		return err
	}
	return apierrors.NewBadRequest(err.Error())
}

// fail answers with a Status (API-6).
func (c *call) fail(err error) {
	status := statusOf(err)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		c.writer.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	_ = c.sendJSON(int(status.Code), status) // a Status always encodes
}

func (c *call) succeed(code int, details *metav1.StatusDetails) error {
	return c.sendJSON(code, &metav1.Status{
		TypeMeta: statusType, Status: metav1.StatusSuccess, Code: int32(code), Details: details,
	})
}
