package azure

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

type snapshotKey struct{}

// snapshotLife bounds an answer's age, so that a loop which waits for a change still sees it.
const snapshotLife = 5 * time.Second

type answer[T any] struct {
	value T
	time  time.Time
}

// WithSnapshot makes the reads under the returned context share their recent answers, also
// with an enclosing snapshot. It is for a short look that does not write.
func WithSnapshot(ctx context.Context) context.Context {
	if snapshotOf(ctx) != nil {
		return ctx
	}
	return context.WithValue(ctx, snapshotKey{}, new(sync.Map))
}

// WithoutSnapshot is for reads that must come after the earlier ones.
func WithoutSnapshot(ctx context.Context) context.Context {
	return context.WithValue(ctx, snapshotKey{}, (*sync.Map)(nil))
}

func snapshotOf(ctx context.Context) *sync.Map {
	answers, _ := ctx.Value(snapshotKey{}).(*sync.Map)
	return answers
}

// Recent calls read, unless the context's snapshot has its answer for the address. Nobody may change that answer.
func Recent[T any](ctx context.Context, address string, read func() (T, error)) (T, error) {
	answers := snapshotOf(ctx)
	if answers == nil {
		return read()
	}
	known, _ := answers.Load(address)
	if a, found := known.(answer[T]); found && time.Since(a.time) < snapshotLife {
		return a.value, nil
	}
	value, err := read()
	if err == nil {
		answers.Store(address, answer[T]{value, time.Now()})
	}
	return value, err
}

// read sends a GET, unless the context's snapshot has the answer.
func (s *Subscription) read(ctx context.Context, address string) (*http.Response, error) {
	if snapshotOf(ctx) == nil {
		return s.send(ctx, address, Call{Method: http.MethodGet})
	}
	body, err := Recent(ctx, address, func() ([]byte, error) {
		resp, err := s.send(ctx, address, Call{Method: http.MethodGet})
		if err != nil {
			return nil, err
		}
		defer resp.Body.Close()
		return io.ReadAll(resp.Body)
	})
	if err != nil {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body))}, nil
}
