// Package estate builds what a team would already have in Azure (accounts,
// networks, clusters of VMs) in a sandbox. It uses only ordinary ARM and Blob
// requests and no code of the product, and works over a socket or in process,
// inside a testing/synctest bubble too.
package estate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"
)

// Client speaks to one sandbox. Its writes return when their operation has ended.
// A path is a resource id, with or without a query.
type Client struct {
	endpoint string
	http     *http.Client
	agent    string
}

// NewClient returns a client for the sandbox at endpoint. With a nil transport
// it uses sockets, and refuses every host but this machine.
func NewClient(endpoint string, transport http.RoundTripper) *Client {
	if transport == nil {
		transport = &http.Transport{DialContext: dialLoopback, MaxIdleConnsPerHost: 32, IdleConnTimeout: 5 * time.Second}
	}
	return &Client{endpoint: strings.TrimSuffix(endpoint, "/"), http: &http.Client{Transport: transport}}
}

// As returns a client whose ARM requests carry this User-Agent, by which the record tells who did what.
func (c *Client) As(agent string) *Client {
	named := *c
	named.agent = agent
	return &named
}

func dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix("."+host, ".localhost") {
		host = "127.0.0.1"
	}
	if addr, err := netip.ParseAddr(host); err != nil || !addr.IsLoopback() {
		return nil, fmt.Errorf("%s is not a loopback address, so it is no sandbox", host)
	}
	return (&net.Dialer{}).DialContext(ctx, network, net.JoinHostPort(host, port))
}

// Error is a refusal, or an operation that failed.
type Error struct {
	Method, Path  string
	Status        int
	Code, Message string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s %s: %d %s: %s", e.Method, e.Path, e.Status, e.Code, e.Message)
}

// IsNotFound reports whether err is a 404.
func IsNotFound(err error) bool {
	var e *Error
	return errors.As(err, &e) && e.Status == http.StatusNotFound
}

// Get reads a resource.
func (c *Client) Get(ctx context.Context, path string) (Object, error) {
	r, err := c.send(ctx, http.MethodGet, c.url(path), nil)
	return r.body, err
}

// List reads every page of a collection.
func (c *Client) List(ctx context.Context, path string) ([]Object, error) {
	var all []Object
	for next := c.url(path); next != ""; {
		r, err := c.send(ctx, http.MethodGet, next, nil)
		if err != nil {
			return nil, err
		}
		all, next = append(all, Objects(r.body, "value")...), String(r.body, "nextLink")
	}
	return all, nil
}

// Put creates or replaces a resource, and returns it as it then is.
func (c *Client) Put(ctx context.Context, path string, body Object) (Object, error) {
	return c.write(ctx, http.MethodPut, path, body)
}

// Patch changes a resource, and returns it as it then is.
func (c *Client) Patch(ctx context.Context, path string, body Object) (Object, error) {
	return c.write(ctx, http.MethodPatch, path, body)
}

// Post runs an action and returns its result, if it has one. body may be nil.
func (c *Client) Post(ctx context.Context, path string, body Object) (Object, error) {
	r, err := c.complete(ctx, http.MethodPost, path, body)
	if err != nil || !r.pending() {
		return r.body, err
	}
	if location := r.header.Get("Location"); location != "" {
		r, err = c.send(ctx, http.MethodGet, location, nil)
	}
	return r.body, err
}

// Delete removes a resource.
func (c *Client) Delete(ctx context.Context, path string) error {
	_, err := c.complete(ctx, http.MethodDelete, path, nil)
	return err
}

func (c *Client) write(ctx context.Context, method, path string, body Object) (Object, error) {
	r, err := c.complete(ctx, method, path, body)
	if err != nil || !r.pending() {
		return r.body, err
	}
	return c.Get(ctx, path)
}

type reply struct {
	status int
	header http.Header
	body   Object
}

func (r reply) pending() bool {
	return r.status == http.StatusAccepted || r.header.Get("Azure-AsyncOperation") != ""
}

// complete sends a request, waits for its operation and returns the first reply.
func (c *Client) complete(ctx context.Context, method, path string, body Object) (reply, error) {
	first, err := c.send(ctx, method, c.url(path), body)
	if err != nil || !first.pending() {
		return first, err
	}
	poll, byStatus := first.header.Get("Azure-AsyncOperation"), true
	if poll == "" {
		poll, byStatus = first.header.Get("Location"), false
	}
	for start := time.Now(); poll != ""; {
		r, err := c.send(ctx, http.MethodGet, poll, nil)
		switch status := String(r.body, "status"); {
		case err != nil:
			return first, err
		case byStatus && (status == "Failed" || status == "Canceled"):
			return first, r.refusal(method, path)
		case byStatus && status == "Succeeded", !byStatus && r.status != http.StatusAccepted:
			return first, nil
		}
		// The pause grows with the wait, so that operations of milliseconds and of virtual minutes both take few polls.
		if err := sleep(ctx, 5*time.Millisecond+time.Since(start)/3); err != nil {
			return first, err
		}
	}
	return first, nil
}

func (c *Client) url(path string) string {
	if strings.Contains(path, "api-version=") {
		return c.endpoint + path
	}
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	return c.endpoint + path + separator + "api-version=2024-11-01"
}

// send makes one request, and repeats it for as long as it is throttled.
func (c *Client) send(ctx context.Context, method, url string, body Object) (reply, error) {
	var payload []byte
	if body != nil {
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return reply{}, err
		}
	}
	for {
		r, err := c.sendOnce(ctx, method, url, payload)
		if err != nil || r.status < http.StatusBadRequest {
			return r, err
		}
		if r.status != http.StatusTooManyRequests {
			return r, r.refusal(method, strings.TrimPrefix(url, c.endpoint))
		}
		wait, _ := time.ParseDuration(r.header.Get("Retry-After") + "s")
		if err := sleep(ctx, max(wait, 100*time.Millisecond)); err != nil {
			return r, err
		}
	}
}

func (c *Client) sendOnce(ctx context.Context, method, url string, payload []byte) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(payload))
	if err != nil {
		return reply{}, err
	}
	if c.agent != "" {
		req.Header.Set("User-Agent", c.agent)
	}
	req.Header.Set("Authorization", "Bearer estate")
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	r := reply{status: resp.StatusCode, header: resp.Header}
	if err := json.NewDecoder(resp.Body).Decode(&r.body); err != nil && !errors.Is(err, io.EOF) {
		return r, fmt.Errorf("%s %s: status %d with a body that is no JSON object: %w", method, url, r.status, err)
	}
	return r, nil
}

func (r reply) refusal(method, path string) *Error {
	return &Error{Method: method, Path: path, Status: r.status, Code: String(r.body, "error", "code"), Message: String(r.body, "error", "message")}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
