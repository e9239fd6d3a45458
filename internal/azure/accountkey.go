package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
	"golang.org/x/sync/singleflight"
)

// keyPatience bounds one attempt to list an account's keys again, throttles included.
const keyPatience = 5 * time.Minute

// accountKey is the key that signs an account's requests and read URLs. Its owner may rotate it at any time.
// It is safe for concurrent use.
type accountKey struct {
	credential *service.SharedKeyCredential
	// list asks Resource Manager for the current key. It is nil for a key that the user gave.
	list func(context.Context) (string, error)
	// variable names where the user's key came from, if that is known.
	variable string
	listing  singleflight.Group

	mu   sync.Mutex
	text string
	// confirmed is when Resource Manager was last asked again and had no other key.
	confirmed time.Time
}

func (k *accountKey) current() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.text
}

func (k *accountKey) confirmedWithin(d time.Duration) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return time.Since(k.confirmed) < d
}

// Do sends a request once more if its key was refused and the account has a new one. Storage checks the key
// before it does anything, so the repeat is safe for every request.
func (k *accountKey) Do(req *policy.Request) (*http.Response, error) {
	ctx := req.Raw().Context()
	used := k.current()
	resp, err := req.Clone(ctx).Next()
	if err != nil || !refusesKey(resp) {
		return resp, err
	}
	refusal, _ := asError(runtime.NewResponseError(resp))
	runtime.Drain(resp)
	if k.list == nil {
		refusal.advice, refusal.staleKey = k.adviceOnGivenKey(), true
		return nil, refusal
	}
	if err := k.replace(ctx, used); err != nil {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		refusal.advice = fmt.Sprintf("the account's key was probably rotated, and imgsync could not get the new one: %v", err)
		return nil, refusal
	}
	if k.current() == used {
		refusal.advice = "the key is still the account's own, so check this machine's clock"
		return nil, refusal
	}
	return req.Clone(ctx).Next()
}

func isStaleKey(err error) bool {
	refusal, ok := asError(err)
	return ok && refusal.staleKey
}

func refusesKey(resp *http.Response) bool {
	return resp.StatusCode == http.StatusForbidden && resp.Header.Get("x-ms-error-code") == "AuthenticationFailed"
}

func (k *accountKey) adviceOnGivenKey() string {
	variable := "the variable that the target's `key` names"
	if k.variable != "" {
		variable = "the variable " + k.variable
	}
	return "the key in " + variable + " is wrong or was rotated: set it to the account's current key and start imgsync again; " +
		"if it is current, check this machine's clock"
}

// replace fetches the key again, unless the refused one has been replaced already. All who wait share one request.
func (k *accountKey) replace(ctx context.Context, refused string) error {
	result := k.listing.DoChan(refused, func() (any, error) {
		if k.current() != refused {
			return nil, nil
		}
		return nil, k.fetch()
	})
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case r := <-result:
		return r.Err
	}
}

// fetch takes nothing from a caller's context. A lease renewal has only seconds to spare, and its fence would
// hold back this very request until the lease is renewed, which needs the new key.
func (k *accountKey) fetch() error {
	ctx, cancel := context.WithTimeout(context.Background(), keyPatience)
	defer cancel()
	fresh, err := k.list(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("the account's keys were not listed within %s; run again later", keyPatience)
	case err != nil:
		return err
	case fresh == "":
		return errors.New("the identity may no longer list the keys; grant it listKeys, and remove any ReadOnly lock")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if fresh == k.text {
		k.confirmed = time.Now()
		return nil
	}
	if err := k.credential.SetAccountKey(fresh); err != nil {
		return err
	}
	k.text = fresh
	return nil
}
