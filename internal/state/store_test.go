package state

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/imgsync/imgsync/internal/azure"
	"github.com/imgsync/imgsync/internal/sandbox"
	"github.com/imgsync/imgsync/internal/sandbox/blob"
	"github.com/imgsync/imgsync/internal/sandbox/faults"
)

// inStore uses a premium account, which holds the least.
func inStore(t *testing.T, test func(*testing.T, *Store, *sandbox.Sandbox)) {
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New(sandbox.Options{})
		defer box.Close()
		box.Blob().AddAccount(blob.Account{Name: "acct", Kind: "StorageV2", Premium: true})
		session, err := azure.NewSession(azure.Options{Endpoint: "http://127.0.0.1:1", Transport: box.Transport()})
		must(t, err)
		account, err := session.OpenAccount(t.Context(), azure.AccountRef{Endpoint: "http://acct.blob.localhost:1"})
		must(t, err)
		test(t, New(account), box)
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRacingUpdatesAllLand(t *testing.T) {
	inStore(t, func(t *testing.T, s *Store, _ *sandbox.Sandbox) {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if err := Update(t.Context(), s, "n", func(n *int) (bool, error) { *n++; return true, nil }); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		var n int
		if info, err := s.Read(t.Context(), "n", &n); err != nil || !info.Exists || n != 8 {
			t.Errorf("got %d, %v", n, err)
		}
	})
}

func TestLockedWritesSurviveLostAndLateReplies(t *testing.T) {
	inStore(t, func(t *testing.T, s *Store, box *sandbox.Sandbox) {
		var doc string
		ctx, lock, err := s.Lock(t.Context(), "doc", &doc)
		must(t, err)
		defer lock.Release(ctx)
		must(t, box.Faults().Add(faults.Fault{Kind: "lost-reply", Match: "comp=page"}))
		must(t, lock.Write(ctx, "first"))
		must(t, box.Faults().Add(faults.Fault{Kind: "late-write", Match: "comp=page", Delay: time.Minute}))
		must(t, lock.Write(ctx, "second"))
		var large strings.Builder
		for large.Len() < 4*firstRead {
			large.WriteString(rand.Text())
		}
		must(t, lock.Write(ctx, large.String()))
		time.Sleep(2 * time.Minute)
		if info, err := s.Read(ctx, "doc", &doc); err != nil || !info.Locked || doc != large.String() {
			t.Errorf("read %.20q, %+v, %v", doc, info, err)
		}
	})
}

func TestLockKeepsOthersOutUntilItIsBroken(t *testing.T) {
	inStore(t, func(t *testing.T, s *Store, _ *sandbox.Sandbox) {
		ctx, lock, err := s.Lock(t.Context(), "doc", new(int))
		must(t, err)
		defer lock.Release(ctx)
		if _, _, err := s.Lock(t.Context(), "doc", new(int)); !errors.Is(err, azure.ErrLocked) {
			t.Fatalf("second lock: %v", err)
		}
		if broken, err := s.Unlock(t.Context(), "doc"); !broken {
			t.Fatalf("not broken: %v", err)
		}
		if err := lock.Write(ctx, 1); !errors.Is(err, azure.ErrLeaseLost) {
			t.Errorf("write after the break: %v", err)
		}
		if <-ctx.Done(); !errors.Is(context.Cause(ctx), azure.ErrLeaseLost) {
			t.Errorf("ended with %v", context.Cause(ctx))
		}
	})
}

func TestFramesThatCannotBeTrustedAreRefused(t *testing.T) {
	for want, damage := range map[string]func([]byte){
		"upgrade imgsync": func(b []byte) { b[len(magic)] = loggedFormat + 1 },
		"damaged":         func(b []byte) { b[len(b)-6] ^= 1 },
		"not imgsync's":   func(b []byte) { b[0] = 'x' },
	} {
		frame, err := encode("doc")
		must(t, err)
		damage(frame)
		if _, err := decode(frame, new(string)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}
