package register

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/imgsync/imgsync/internal/azure"
)

// conflictPatience is how long Remove outwaits a 409. A gallery gives one for a while after a change to a relative.
const conflictPatience = 5 * time.Minute

// Presence is what Azure shows of a registration that a cleanup may be deleting.
type Presence struct {
	Exists, Ready, Deleting bool
	// Source is where the replica lies that it was made from. A cleanup holds that replica's lease.
	Source Place
}

// ReadPresence takes one request. The target must have a mode that registers.
func ReadPresence(ctx context.Context, t Target, i Image) (Presence, error) {
	var v registrationView
	err := t.Azure.Get(ctx, t.ImageID(i.Name, i.Version), nil, &v)
	if azure.IsNotFound(err) {
		return Presence{}, nil
	} else if err != nil {
		return Presence{}, err
	}
	source, _ := v.source() // One that was not made from a blob has no place.
	return Presence{
		Exists:   true,
		Ready:    stateOf(v.Properties.ProvisioningState) == Ready,
		Deleting: strings.EqualFold(v.Properties.ProvisioningState, "Deleting"),
		Source:   Place{Account: source.Account, Container: source.Container},
	}, nil
}

// Remove deletes a registration, if a last look finds that it is still the target's own.
func Remove(ctx context.Context, t Target, r Registration) error {
	for giveUp := time.Now().Add(conflictPatience); ; {
		var v registrationView
		if err := t.Azure.Get(ctx, r.ID, nil, &v); azure.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		if !t.describe(v, r.Image, r.Version).Own {
			return &conflictError{r.ID, "was made again from something else, so imgsync leaves it alone"}
		}
		err := t.Azure.Delete(ctx, r.ID)
		if azure.Status(err) != http.StatusConflict || time.Now().After(giveUp) ||
			!azure.HasCode(err, "CannotDeleteResource", "Conflict", "ConflictingUserInput", "AnotherOperationInProgress") {
			return err
		}
		if err := azure.Sleep(ctx, t.Azure.Session.PollInterval()); err != nil {
			return err
		}
	}
}
