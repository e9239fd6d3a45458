package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/imgsync/imgsync/internal/azure"
)

// overdueError means that a wait ran out of time. Azure may still finish what was waited for.
type overdueError struct {
	what   string
	waited time.Duration
	// stopping means that the wait was cut short, since the run had been told to stop.
	stopping bool
}

func (e overdueError) Error() string {
	if e.stopping {
		return fmt.Sprintf("waited %s for %s after the run was told to stop; run again to go on", e.waited, e.what)
	}
	return fmt.Sprintf("waited %s for %s; see the resource's activity log, and run again", e.waited, e.what)
}

// patience is how long one wait may last, and grace how long it may go on once the run is told to stop.
// Azure gives up on a machine that does not provision after 40 minutes, and on an extension after 90.
// Both follow a poll interval below a second down, since that says how fast the other side is expected to be.
func (f *Fleet) patience() (patience, grace time.Duration) {
	patience = min(2*time.Hour, 7200*f.Azure.Session.PollInterval())
	return max(patience, f.Policy.Health.Timeout), max(patience/6, f.Policy.Health.Timeout)
}

// await runs a step that waits for Azure, and ends it with an overdueError that names what for.
func (f *Fleet) await(ctx context.Context, what string, step func(context.Context) error) error {
	patience, grace := f.patience()
	limited, cancel := context.WithTimeoutCause(ctx, patience, overdueError{what: what, waited: patience})
	defer cancel()
	limited, cutShort := context.WithCancelCause(limited)
	defer cutShort(nil)
	go func() {
		select {
		case <-f.stop:
			if azure.Sleep(limited, grace) == nil {
				cutShort(overdueError{what: what, waited: grace, stopping: true})
			}
		case <-limited.Done():
		}
	}()

	err := step(limited)
	if err != nil && limited.Err() != nil {
		return context.Cause(limited)
	}
	return err
}

// wasCutShort reports a wait that a stop ended. The run then starts nothing that would wait again.
func wasCutShort(err error) bool {
	var overdue overdueError
	return errors.As(err, &overdue) && overdue.stopping
}
