package azure

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

// Call is an ARM request whose body goes whole through the SDK's pipeline. The
// SDK's models drop the fields that they do not know, which would lose settings.
type Call struct {
	Method string
	ID     ID
	Query  url.Values
	// Body is sent as JSON unless it is nil.
	Body any
	// OnlyCreate turns a PUT's upsert into a 412, for the types that honour If-None-Match.
	OnlyCreate bool
	// IfMatch is the ETag that the resource must still have.
	IfMatch string
}

// Get reads a resource into out, which may be a *json.RawMessage.
func (s *Subscription) Get(ctx context.Context, id ID, query url.Values, out any) error {
	return s.get(ctx, id, s.url(id, query), out)
}

// get refuses an empty reply, which would read as a resource without settings or a group without machines.
func (s *Subscription) get(ctx context.Context, id ID, address string, out any) error {
	resp, err := s.read(ctx, address)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if text, err := runtime.Payload(resp); err != nil || len(bytes.TrimSpace(text)) == 0 {
		return cmp.Or(err, fmt.Errorf("%s: Azure sent an empty reply; run again", id))
	}
	return runtime.UnmarshalAsJSON(resp, out)
}

// List reads every page of a collection. An empty page may still have a successor.
// A type that the cloud lacks has no members, and is not asked for.
func List[T any](ctx context.Context, s *Subscription, collection ID, query url.Values) ([]T, error) {
	if s.lacks(collection) {
		return nil, nil
	}
	var all []T
	asked := map[string]bool{}
	for next := s.url(collection, query); next != ""; {
		if asked[next] {
			return nil, fmt.Errorf("%s: Azure's pages of this list go round in a circle; run again", collection)
		}
		asked[next] = true
		var page struct {
			Value    []T
			NextLink string
		}
		err := s.get(ctx, collection, next, &page)
		if err != nil {
			return nil, err
		}
		all = append(all, page.Value...)
		if next, err = runtime.EncodeQueryParams(page.NextLink); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Do sends a write, waits for its operation, and returns the final body if there is one.
func (s *Subscription) Do(ctx context.Context, c Call) (json.RawMessage, error) {
	resp, err := s.send(ctx, s.url(c.ID, c.Query), c) //nolint:bodyclose // NewPoller closes it.
	if err != nil {
		return nil, err
	}
	poller, err := runtime.NewPoller[rawBody](resp, s.raw.Pipeline(), nil)
	if err != nil {
		return nil, Explain(err)
	}
	if !poller.Done() {
		if err := Sleep(ctx, RetryAfter(resp)); err != nil {
			return nil, err
		}
	}
	body, err := Wait(ctx, s, poller)
	// A failed operation names its status URL, which tells a reader nothing.
	if failure := (*Error)(nil); errors.As(err, &failure) {
		failure.Resource = string(c.ID)
	}
	return body.RawMessage, err
}

// Delete removes a resource and waits. One that is already gone is no error.
func (s *Subscription) Delete(ctx context.Context, id ID) error {
	if _, err := s.Do(ctx, Call{Method: http.MethodDelete, ID: id}); !IsNotFound(err) {
		return err
	}
	return nil
}

type rawBody struct{ json.RawMessage }

func (s *Subscription) url(id ID, query url.Values) string {
	all := url.Values{"api-version": {apiVersion(apiVersions, id)}}
	for name, values := range query {
		all[name] = values
	}
	return s.raw.Endpoint() + (&url.URL{Path: string(id), RawQuery: strings.ReplaceAll(all.Encode(), "+", "%20")}).RequestURI()
}

func (s *Subscription) send(ctx context.Context, address string, c Call) (*http.Response, error) {
	req, err := runtime.NewRequest(ctx, c.Method, address)
	if err != nil {
		return nil, err
	}
	header := req.Raw().Header
	header.Set("Accept", "application/json")
	if c.OnlyCreate {
		header.Set("If-None-Match", "*")
	}
	if c.IfMatch != "" {
		header.Set("If-Match", c.IfMatch)
	}
	if c.Body != nil {
		if err := runtime.MarshalAsJSON(req, c.Body); err != nil {
			return nil, err
		}
	}
	resp, err := s.raw.Pipeline().Do(req)
	if err != nil {
		return nil, Explain(err)
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		return nil, Explain(runtime.NewResponseError(resp))
	}
	return resp, nil
}
