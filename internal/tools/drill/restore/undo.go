package restore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	conflictPause = 50 * time.Millisecond
	lookEvery     = 250 * time.Millisecond
	// retryFor is how long an API that fails is tried again, and callTimeout bounds one try.
	retryFor    = time.Minute
	callTimeout = 20 * time.Second
)

// step is one part of an undo. It may be repeated, and returns "" once it has no more to do or to wait for.
type step func(ctx context.Context, now *object) (pending string, err error)

// Undo puts back the spec, the revision history and the fields' owners, and then takes the record off.
// It goes on when ctx ends. It reports whether it kept a change that someone else had made to the spec.
func (c *Change) Undo(ctx context.Context, options Options) (keptOthers bool, err error) {
	if c.stopBeating == nil {
		return false, nil
	}
	defer c.stopBeating()
	defer func() {
		for _, loss := range c.lost {
			options.Step("Warning: " + loss)
		}
	}()
	ctx = context.WithoutCancel(ctx)
	for i, do := range []step{
		c.revertSpec, twice(c.tidyHistory), c.recreatePruned, c.revertHistoryLimit,
		c.removeRecord, twice(c.removeCopies), c.removeLabel,
	} {
		err := c.repeat(ctx, options, do)
		switch {
		case isGone(err), errors.Is(err, errReplaced):
			return c.keptOthers, nil
		case errors.Is(err, errOtherDrill) && c.record == nil:
			return c.keptOthers, nil // this change was never made, or its record is off already
		case err != nil && i == 0:
			return c.keptOthers, fmt.Errorf("%s still has the drill's change: %w", c.ref, err)
		case err != nil:
			return c.keptOthers, fmt.Errorf("%s has its spec back, but not yet its revision history "+
				"and field owners: %w", c.ref, err)
		case c.digest == "" && !c.adopted:
			return false, nil // no write arrived
		}
	}
	return c.keptOthers, nil
}

// twice asks for two clean looks in a row, since a controller with a stale cache can write once more.
func twice(do step) step {
	wasClean := false
	return func(ctx context.Context, now *object) (string, error) {
		pending, err := do(ctx, now)
		confirmed := wasClean
		wasClean = pending == "" && err == nil
		if wasClean && !confirmed {
			return "its controller may still write", nil
		}
		return pending, err
	}
}

// repeat runs a step until it is done, makes no more progress, or fails for good.
func (c *Change) repeat(ctx context.Context, options Options, do step) error {
	const noticeable = 3 * time.Second
	began := time.Now()
	progressed, answered := began, began
	seen, told := map[string]bool{}, false
	for {
		pending, patience, err := c.attempt(ctx, do)
		pause := lookEvery
		switch {
		case err == nil && pending == "":
			return nil
		case err == nil:
			answered = time.Now()
			if !seen[pending] {
				seen[pending], progressed = true, answered
			}
			err = errors.New(pending)
			if time.Since(progressed) > options.Wait+patience {
				return err
			}
		case isFinal(err), time.Since(answered) > retryFor:
			return err
		case apierrors.IsConflict(err):
			time.Sleep(conflictPause)
			continue
		default:
			pause = time.Second
		}
		if !told && time.Since(began) > noticeable {
			told = true
			options.Step(fmt.Sprintf("restoring %s: %v", c.ref, err))
		}
		select {
		case <-options.GiveUp:
			return fmt.Errorf("%w, and drill was interrupted again", err)
		case <-time.After(pause):
		}
	}
}

// attempt also returns how long one of the workload's pods may rightly take to stop, and to count as available.
func (c *Change) attempt(ctx context.Context, do step) (pending string, patience time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	now, err := c.read(ctx)
	if err != nil {
		return "", 0, err
	}
	pending, err = do(ctx, now)
	return pending, now.view.Turnover(), err
}

// isGone does not take the word of a proxy in front of the API.
func isGone(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}

func isFinal(err error) bool {
	if apierrors.IsUnexpectedServerError(err) {
		return false
	}
	refused := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
	return refused || apierrors.IsNotFound(err) || errors.Is(err, errReplaced) || errors.Is(err, errOtherDrill)
}

// revertSpec leaves revisionHistoryLimit as it is, until the drill's own revisions have gone.
func (c *Change) revertSpec(ctx context.Context, now *object) (string, error) {
	if c.record == nil {
		return "", nil
	}
	spec, err := c.record.wayBack(now)
	if err != nil {
		return "", err
	}
	c.keptOthers = c.keptOthers || !sameJSON(spec, c.record.Before)
	if limit := now.view.HistoryLimit(); limit != nil {
		same := difference{json.RawMessage(`{}`), fmt.Appendf(nil, `{"revisionHistoryLimit": %d}`, *limit)}
		spec, err = same.applyTo(spec, c.ref.Kind)
		if err != nil {
			return "", err
		}
	}
	return "", c.writeSpec(ctx, now, spec)
}

func (c *Change) revertHistoryLimit(ctx context.Context, now *object) (string, error) {
	if c.record == nil {
		return "", nil
	}
	spec, err := c.record.wayBack(now)
	if err != nil || sameJSON(spec, now.Spec) {
		return "", err
	}
	return "", c.writeSpec(ctx, now, spec)
}

func (c *Change) writeSpec(ctx context.Context, now *object, spec json.RawMessage) error {
	next, err := c.record.advance(now, spec)
	if err != nil {
		return err
	}
	written, err := c.write(ctx, now, next)
	if err == nil && holdsSpec(written) {
		_, err = c.amend(ctx, written, next)
	}
	return err
}

// removeRecord changes no value, since a write makes its manager the owner of each value that it changes.
func (c *Change) removeRecord(ctx context.Context, now *object) (string, error) {
	if c.record == nil {
		return "", nil
	}
	owners, err := giveBack(c.record.Owners, now.ManagedFields, c.record.Disowned)
	if err != nil {
		return "", err
	}
	_, err = patch(ctx, c.client, c.ref, ifUnchanged(now), set("/metadata/managedFields", owners),
		set("/metadata/annotations", without(now.Annotations, RecordKey)),
		set("/metadata/labels", without(now.Labels, RecordKey)))
	if err == nil {
		c.record = nil
	}
	return "", err
}

// removeCopies takes the record off the revisions, to which the controller copies a workload's annotations.
func (c *Change) removeCopies(ctx context.Context, now *object) (string, error) {
	if !now.observed() {
		return unobserved, nil
	}
	history, err := readHistory(ctx, c.client, now.view)
	if err != nil {
		return "", err
	}
	for _, revision := range history {
		if _, hasCopy := revision.Annotations[RecordKey]; hasCopy {
			annotations := without(revision.Annotations, RecordKey)
			err := revision.patch(ctx, c.client, set("/metadata/annotations", annotations))
			return revision.Name + " has a copy of the record", err
		}
	}
	return "", nil
}

// removeLabel comes last, since the label is how an undo that was cut short is found.
func (c *Change) removeLabel(ctx context.Context, now *object) (string, error) {
	owners, err := giveBack(nil, now.ManagedFields, nil)
	if err != nil {
		return "", err
	}
	_, err = patch(ctx, c.client, c.ref, ifUnchanged(now), set("/metadata/managedFields", owners),
		set("/metadata/labels", without(now.Labels, RecordKey, HeartbeatLabel)))
	return "", err
}
