package azure

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"golang.org/x/time/rate"
)

// throttlePatience bounds how long one request waits out 429s. Compute has been
// seen to ask for 20 minutes.
const throttlePatience = 2 * time.Hour

// bucket mirrors one of ARM's token buckets. It paces requests only while
// Azure reports the bucket as running low, which leaves the rest to whatever
// else uses the subscription.
type bucket struct {
	header  string
	reserve int
	limiter *rate.Limiter
	low     bool
}

// throttle is the pacing of one subscription; others are not slowed by it.
type throttle struct {
	firstDelay time.Duration

	mu                     sync.Mutex
	reads, writes, deletes bucket
}

func newThrottle(firstDelay time.Duration) *throttle {
	const prefix = "x-ms-ratelimit-remaining-subscription-"
	return &throttle{
		firstDelay: firstDelay,
		reads:      bucket{header: prefix + "reads", reserve: 125, limiter: rate.NewLimiter(20, 1)},
		writes:     bucket{header: prefix + "writes", reserve: 100, limiter: rate.NewLimiter(8, 1)},
		deletes:    bucket{header: prefix + "deletes", reserve: 100, limiter: rate.NewLimiter(8, 1)},
	}
}

// Do sits outside the SDK's retry policy and takes 429 off its hands: that
// policy counts tries, whereas a throttle has to be waited out however long.
func (t *throttle) Do(req *policy.Request) (*http.Response, error) {
	ctx := req.Raw().Context()
	b := t.bucketFor(req.Raw().Method)
	giveUp := time.Now().Add(throttlePatience)
	for backoff := t.firstDelay; ; backoff = min(2*backoff, time.Minute) {
		if t.isLow(b) {
			if err := Sleep(ctx, b.limiter.Reserve().Delay()); err != nil {
				return nil, err
			}
		}
		resp, err := req.Clone(ctx).Next()
		if err != nil {
			return nil, err
		}
		t.note(b, resp)
		wait := max(RetryAfter(resp), backoff)
		if resp.StatusCode != http.StatusTooManyRequests {
			return resp, nil
		}
		if time.Now().Add(wait).After(giveUp) {
			return nil, endlessThrottle(resp)
		}
		runtime.Drain(resp)
		if tell, ok := ctx.Value(throttledKey{}).(func(time.Duration)); ok {
			tell(wait)
		}
		if err := Sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
}

func endlessThrottle(resp *http.Response) error {
	defer runtime.Drain(resp)
	refusal, _ := asError(runtime.NewResponseError(resp))
	refusal.advice = fmt.Sprintf("Azure is busy, and its throttle outlasts the %s that imgsync waits; run again later",
		throttlePatience)
	return refusal
}

type throttledKey struct{}

// WhenThrottled has the ARM requests under the returned context call tell before they wait out a 429.
func WhenThrottled(ctx context.Context, tell func(wait time.Duration)) context.Context {
	return context.WithValue(ctx, throttledKey{}, tell)
}

func (t *throttle) bucketFor(method string) *bucket {
	switch method {
	case http.MethodGet, http.MethodHead:
		return &t.reads
	case http.MethodDelete:
		return &t.deletes
	}
	return &t.writes
}

func (t *throttle) isLow(b *bucket) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return b.low
}

func (t *throttle) note(b *bucket, resp *http.Response) {
	if left, err := strconv.Atoi(resp.Header.Get(b.header)); err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		b.low = left < b.reserve
	}
}

// RetryAfter reads the header in either of its forms; 0 means that there is none.
func RetryAfter(resp *http.Response) time.Duration {
	value := resp.Header.Get("Retry-After")
	if seconds, err := strconv.Atoi(value); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	return 0
}
