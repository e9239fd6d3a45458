package azure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// silenceNamer sends the SDK's requests, and says which one ran out of time. The SDK's own error for a
// reply that stalls is a bare "context deadline exceeded".
type silenceNamer struct{ client *http.Client }

func (s silenceNamer) Do(req *http.Request) (*http.Response, error) {
	sent := time.Now()
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, nameSilence(err, req, sent)
	}
	resp.Body = namedBody{ReadCloser: resp.Body, req: req, sent: sent}
	return resp, nil
}

type namedBody struct {
	io.ReadCloser
	req  *http.Request
	sent time.Time
}

func (b namedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	return n, nameSilence(err, b.req, b.sent)
}

// nameSilence leaves the query out, since it may hold a signature.
func nameSilence(err error, req *http.Request, sent time.Time) error {
	if !errors.Is(err, context.DeadlineExceeded) || req.Context().Err() == nil {
		return err
	}
	return fmt.Errorf("waited %s for Azure to answer %s %s%s (%w); check the network and any proxy, and run again",
		time.Since(sent).Round(time.Second), req.Method, req.URL.Host, req.URL.Path, context.DeadlineExceeded)
}
