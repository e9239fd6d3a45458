package azure

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/imgsync/imgsync/internal/sandbox"
	"github.com/imgsync/imgsync/internal/sandbox/estate"
	"github.com/imgsync/imgsync/internal/sandbox/faults"
)

// keyWorld is an account with one page blob, system/disk.
type keyWorld struct {
	*testing.T
	box     *sandbox.Sandbox
	made    *estate.Account
	session *Session
}

func inKeyWorld(t *testing.T, test func(keyWorld)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		const endpoint = "http://127.0.0.1:1"
		w := keyWorld{T: t, box: sandbox.New(sandbox.Options{})}
		defer w.box.Close()
		var err error
		w.made, err = estate.NewClient(endpoint, w.box.Transport()).Account(t.Context(), estate.ProdSubscription, "g", "acct", "")
		w.must(err)
		_, err = w.made.PutBlob(t.Context(), "system", "disk", make([]byte, 512))
		w.must(err)
		w.session, err = NewSession(Options{Endpoint: endpoint, Transport: w.box.Transport()})
		w.must(err)
		test(w)
	})
}

func (w keyWorld) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w keyWorld) open(ref AccountRef) *Account {
	w.Helper()
	ref.ID = ID(w.made.ID)
	account, err := w.session.OpenAccount(w.Context(), ref)
	w.must(err)
	return account
}

// rotate replaces the key, and returns a count of the requests for keys from then on.
func (w keyWorld) rotate() (listings func() int) {
	w.box.Blob().RegenerateKey("acct", 0)
	return w.countListings()
}

func (w keyWorld) countListings() func() int {
	from := int64(len(w.box.Record().Entries()))
	return func() (n int) {
		for _, e := range w.box.Record().Since(from) {
			if e.Request != nil && strings.HasSuffix(e.Request.Path, "/listKeys") {
				n++
			}
		}
		return n
	}
}

func TestARotatedKeyIsFetchedOnceForManyRequests(t *testing.T) {
	inKeyWorld(t, func(w keyWorld) {
		disk := w.open(AccountRef{}).PageBlob("system", "disk")
		for _, letter := range []string{"a", "b"} {
			listings := w.rotate()
			page := bytes.Repeat([]byte(letter), 512)
			var writers sync.WaitGroup
			for range 20 {
				writers.Go(func() {
					_, err := disk.UploadPages(w.Context(), streaming.NopCloser(bytes.NewReader(page)), blob.HTTPRange{Count: 512}, nil)
					if err != nil {
						w.Error(err)
					}
				})
			}
			writers.Wait()
			if listings() != 1 {
				w.Errorf("the keys were listed %d times, want once", listings())
			}
			stored := make([]byte, 512)
			_, err := disk.DownloadBuffer(w.Context(), stored, nil)
			w.must(err)
			if !bytes.Equal(stored, page) {
				w.Errorf("the repeated write stored %.10q", stored)
			}
		}
	})
}

func TestALeaseOutlivesItsKey(t *testing.T) {
	inKeyWorld(t, func(w keyWorld) {
		disk := w.open(AccountRef{}).Blob("system", "disk")
		leased, lease, err := AcquireLease(w.Context(), disk)
		w.must(err)
		defer lease.Release(w.Context())
		// The new key takes longer to come than one renewal may wait.
		w.must(w.box.Faults().Add(faults.Fault{Kind: faults.Delay, Match: "listKeys", Delay: 2 * leaseRenewal}))
		w.rotate()
		time.Sleep(2 * leasePatience)
		_, err = disk.SetMetadata(leased, nil, &blob.SetMetadataOptions{AccessConditions: lease.Conditions()})
		w.must(err)
	})
}

func TestAReadURLIsSignedAgainOnlyAfterARotation(t *testing.T) {
	inKeyWorld(t, func(w keyWorld) {
		account := w.open(AccountRef{})
		status := func(address string) int {
			req, err := http.NewRequestWithContext(w.Context(), http.MethodGet, address, nil)
			w.must(err)
			resp, err := w.session.HTTPClient().Do(req)
			w.must(err)
			defer resp.Body.Close()
			return resp.StatusCode
		}
		old, err := account.ReadURL(w.Context(), "system", "disk", time.Hour)
		w.must(err)

		listings := w.rotate()
		for range 3 {
			if renewed := account.RenewReadURL(w.Context(), old); status(old) != 403 || status(renewed) != 200 {
				w.Errorf("the old URL gives %d and the new one %d", status(old), status(renewed))
			}
		}
		if listings() != 1 {
			w.Errorf("the keys were listed %d times, want once", listings())
		}

		current := account.RenewReadURL(w.Context(), old)
		listings = w.countListings()
		for range 3 {
			time.Sleep(time.Second)
			if account.RenewReadURL(w.Context(), current) != "" {
				w.Error("a URL of the current key was renewed")
			}
		}
		if listings() != 1 {
			w.Errorf("refusals of another cause listed the keys %d times, want once", listings())
		}
	})
}

func TestAKeyThatCannotBeReplacedIsNamedAsTheCause(t *testing.T) {
	for want, prepare := range map[string]func(keyWorld) *Account{
		"the key in the variable PROD_KEY is wrong or was rotated": func(w keyWorld) *Account {
			return w.open(AccountRef{Key: w.made.Key, KeyVariable: "PROD_KEY"})
		},
		"rotated, and imgsync could not get the new one: the identity may no longer list": func(w keyWorld) *Account {
			account := w.open(AccountRef{})
			w.must(w.box.Faults().Add(faults.Fault{Kind: faults.Deny, Match: "listKeys"}))
			return account
		},
		"keys were not listed within 5m": func(w keyWorld) *Account {
			account := w.open(AccountRef{})
			w.must(w.box.Faults().Add(faults.Fault{Kind: faults.Hang, Match: "listKeys", Count: faults.Forever}))
			return account
		},
	} {
		inKeyWorld(t, func(w keyWorld) {
			account := prepare(w)
			w.rotate()
			_, err := account.Blob("system", "disk").GetProperties(w.Context(), nil)
			text := fmt.Sprint(Explain(err))
			if !strings.Contains(text, want) || !HasCode(err, "AuthenticationFailed") || strings.Contains(text, w.made.Key) {
				w.Errorf("got %s, want %q", text, want)
			}
		})
	}
}

func TestALeaseThatIsLostWithTheUsersKeyNamesIt(t *testing.T) {
	inKeyWorld(t, func(w keyWorld) {
		disk := w.open(AccountRef{Key: w.made.Key, KeyVariable: "PROD_KEY"}).Blob("system", "disk")
		leased, lease, err := AcquireLease(w.Context(), disk)
		w.must(err)
		defer lease.Release(w.Context())
		w.rotate()
		time.Sleep(2 * leaseRenewal)
		if cause := context.Cause(leased); !IsLeaseLost(cause) || !strings.Contains(cause.Error(), "PROD_KEY") {
			w.Errorf("the lease ended with %v", cause)
		}
	})
}
