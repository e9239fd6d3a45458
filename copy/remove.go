package copy

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/imgsync/imgsync/internal/azure"
)

// ErrChanged means that a replica was written to after it was listed.
var ErrChanged = errors.New("it has changed since it was listed")

// Remove undoes a copy step by step, last step first, under the replica's lease.
// unregister comes before them all. Wherever it is cut short, what is left is a
// state that a copy passes through too. It gives ErrChanged for a stale s.
//
// If unregister fails, a delete that it sent may still be on its way. The lease
// is then left to run out, as after a kill, so that nobody takes the version for safe.
func Remove(ctx context.Context, s Stored, unregister func(context.Context) error) error {
	// An index of a later format is refused before anything is undone.
	index, err := inspectIndex(ctx, s.Replica)
	if err != nil {
		return err
	}
	if s.Status.State == Missing {
		return removeRemains(ctx, s.Replica, index, unregister)
	}
	client := s.Account.Blob(s.Container, s.Name())
	renewing, stopRenewing := context.WithCancel(ctx)
	defer stopRenewing()
	held, l, err := azure.AcquireLease(renewing, client)
	if azure.IsNotFound(err) {
		return ErrChanged
	} else if err != nil {
		return err
	}
	deleteInDoubt := false
	defer func() {
		if !deleteInDoubt {
			l.Release(ctx)
		}
	}()
	now, err := inspect(held, s.Replica)
	if err != nil {
		return err
	}
	// A listing gives the ETag without its quotes.
	if strings.Trim(string(now.etag), `"`) != strings.Trim(string(s.Status.etag), `"`) {
		return ErrChanged
	}
	if err := unregister(held); err != nil {
		deleteInDoubt = true
		return err
	}
	if now.State == Ready {
		now.State = Partial
		if _, err := client.SetMetadata(held, now.metadata(), &blob.SetMetadataOptions{AccessConditions: l.Conditions()}); err != nil {
			return fmt.Errorf("clear the completion mark: %w", azure.Explain(err))
		}
	}
	if index, err = inspectIndex(held, s.Replica); err != nil {
		return err
	}
	if err := removeIndex(held, s.Replica, index); err != nil {
		return err
	}
	if _, err = client.Delete(held, &blob.DeleteOptions{AccessConditions: l.Conditions()}); err == nil {
		return nil
	}
	// The lease goes with the blob, so a lost reply can look like a lost lease.
	if after, _ := inspect(ctx, s.Replica); after.State == Missing {
		return nil
	}
	return fmt.Errorf("delete the replica: %w", azure.Explain(err))
}

// removeRemains has no blob to lease. A copy makes the blob first and then the index
// anew, so one that starts meanwhile is noticed by the one or by the other's ETag.
func removeRemains(ctx context.Context, r Replica, index *blob.ModifiedAccessConditions, unregister func(context.Context) error) error {
	switch now, err := inspect(ctx, r); {
	case err != nil && !errors.Is(err, ErrForeign):
		return err
	case now.State != Missing:
		return ErrChanged
	}
	if err := unregister(ctx); err != nil {
		return err
	}
	return removeIndex(ctx, r, index)
}

// removeIndex deletes the index that inspectIndex saw, if that was imgsync's.
func removeIndex(ctx context.Context, r Replica, seen *blob.ModifiedAccessConditions) error {
	if seen == nil || seen.IfMatch == nil {
		return nil
	}
	client := r.Account.Blob(r.Container, r.indexName())
	_, err := client.Delete(ctx, &blob.DeleteOptions{AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: seen}})
	if azure.HasCode(err, "ConditionNotMet") {
		// The retry of a delete whose reply was lost may fail its condition too.
		if _, err = client.GetProperties(ctx, nil); err == nil {
			return ErrChanged
		}
	}
	if err != nil && !azure.IsNotFound(err) {
		return fmt.Errorf("delete the block index: %w", azure.Explain(err))
	}
	return nil
}
