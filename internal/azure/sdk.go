package azure

import (
	"context"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

// Wait polls an operation to its end, at the session's interval or as slowly
// as Retry-After asks. A failure inside HTTP 200 comes back as an *Error.
// PollUntilDone will not do, since it refuses intervals under a second.
func Wait[T any](ctx context.Context, s *Subscription, poller *runtime.Poller[T]) (T, error) {
	var none T
	var pause time.Duration
	for watch := s.Session.Watch("an operation of Azure's to end"); !poller.Done(); {
		if err := watch.pauseAtLeast(ctx, pause); err != nil {
			return none, err
		}
		resp, err := poller.Poll(ctx)
		if err != nil {
			return none, Explain(err)
		}
		pause = RetryAfter(resp)
		_ = resp.Body.Close()
	}
	result, err := poller.Result(ctx)
	return result, Explain(err)
}

// All gathers the items of every page.
func All[Page, Item any](ctx context.Context, pager *runtime.Pager[Page], items func(Page) []Item) ([]Item, error) {
	var all []Item
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, Explain(err)
		}
		all = append(all, items(page)...)
	}
	return all, nil
}

// Value dereferences one of the SDK's optional fields; nil gives the zero value.
func Value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}
