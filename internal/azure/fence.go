package azure

import (
	"context"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

type (
	fenceKey struct{}
	checkKey struct{}
	// toARMKey marks the context that a fence gets for a write to Resource Manager.
	toARMKey struct{}
)

// WithFence makes every write under ctx ask fence first, on each retry too.
// A lease does not fence ARM, so its holder has to stop by itself. The fence
// rides on the context because the SDK's retries are out of the caller's sight.
func WithFence(ctx context.Context, fence func(context.Context) error) context.Context {
	return context.WithValue(ctx, fenceKey{}, fence)
}

// WithCheck makes every write under ctx ask check before each try, and fail with its error.
// A throttle can hold a delete back for an hour, by when the reason for it may be gone.
// The requests that check makes itself are not checked.
func WithCheck(ctx context.Context, check func(context.Context) error) context.Context {
	return context.WithValue(ctx, checkKey{}, check)
}

// fencePolicy asks the check and the fence of a write's context. The fence comes last, since a check takes time.
type fencePolicy struct{ toARM bool }

func (p fencePolicy) Do(req *policy.Request) (*http.Response, error) {
	raw := req.Raw()
	if raw.Method == http.MethodGet || raw.Method == http.MethodHead {
		return req.Next()
	}
	check, _ := raw.Context().Value(checkKey{}).(func(context.Context) error)
	fence, _ := raw.Context().Value(fenceKey{}).(func(context.Context) error)
	ctx := WithCheck(raw.Context(), nil)
	if check != nil {
		if err := check(ctx); err != nil {
			return nil, finalError{err}
		}
	}
	if fence != nil {
		if err := fence(context.WithValue(ctx, toARMKey{}, p.toARM)); err != nil {
			return nil, finalError{err}
		}
	}
	return req.Next()
}

// finalError stops the SDK's retry policy.
type finalError struct{ error }

func (finalError) NonRetriable()   {}
func (e finalError) Unwrap() error { return e.error }

// WithRecheck is WithCheck for one write whose caller has only just looked, so that its first try goes unchecked.
func WithRecheck(ctx context.Context, check func(context.Context) error) context.Context {
	tried := false
	return WithCheck(ctx, func(ctx context.Context) error {
		if !tried {
			tried = true
			return nil
		}
		return check(ctx)
	})
}
