package azure

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAWaitForAzureEndsAndSaysWhatItWasFor(t *testing.T) {
	const silent = "waited 3m0s for Azure to answer GET"
	for name, c := range map[string]struct {
		azure transportFunc
		want  string
	}{
		"no reply": {want: silent, azure: func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}},
		"a reply that stalls": {want: silent, azure: func(r *http.Request) (*http.Response, error) {
			resp := reply(r, http.StatusOK, nil)
			resp.Body = io.NopCloser(readerFunc(func([]byte) (int, error) {
				<-r.Context().Done()
				return 0, r.Context().Err()
			}))
			return resp, nil
		}},
		"a throttle without end": {want: "throttle outlasts the 2h", azure: func(r *http.Request) (*http.Response, error) {
			return reply(r, http.StatusTooManyRequests, nil, "Retry-After", "1200"), nil
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			text := fmt.Sprint(subscriptionOver(t, c.azure).Get(t.Context(), someVM, nil, &struct{}{}))
			if !strings.Contains(text, c.want) || !strings.Contains(text, string(someVM)) {
				t.Errorf("%s gave %s", name, text)
			}
		})
	}
}

func TestASignInThatIgnoresItsDeadlineIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := &sharedCredential{inner: credentialFunc(func(context.Context) (azcore.AccessToken, error) {
			<-t.Context().Done()
			return azcore.AccessToken{}, io.EOF
		})}
		_, err := shared.GetToken(t.Context(), policy.TokenRequestOptions{})
		if !IsSignIn(err) || !strings.Contains(err.Error(), "waited 2m0s for a token") {
			t.Errorf("got %v", err)
		}
	})
}
