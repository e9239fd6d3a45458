package state

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/imgsync/imgsync/internal/sandbox"
)

type note struct {
	Text string `json:"text"`
}

// Users' accounts hold frames like this one, in this container. Neither may ever change.
func TestVersion1FrameOpens(t *testing.T) {
	frame, err := os.ReadFile("testdata/v1/frame.bin")
	must(t, err)
	var doc note
	if exists, err := decode(frame, &doc); !exists || doc.Text != "stored by version 1" || Container != "imgsync" {
		t.Errorf("got %+v, %v", doc, err)
	}
}

// The sample has a document, its label and two changes.
func TestVersion2LogOpens(t *testing.T) {
	frames, err := os.ReadFile("testdata/v2/log.bin")
	must(t, err)
	var doc diary
	_, err = decode(frames, &doc)
	must(t, err)
	if !slices.Equal(doc.Lines, []string{"whole", "first change", "second change"}) || doc.author != "version 2" {
		t.Errorf("got %+v", doc)
	}
}

func decode(data []byte, out any) (bool, error) {
	c, err := split(data)
	if err != nil {
		return false, err
	}
	return c.decode(out)
}

func TestALaterDocumentIsRefusedAndKept(t *testing.T) {
	laterFormat, err := encode(note{"a"})
	must(t, err)
	laterFormat[len(magic)] = loggedFormat + 1
	laterField, err := encode(map[string]string{"text": "a", "added": "b"})
	must(t, err)

	for want, frame := range map[string][]byte{"stored in format 3": padded(laterFormat), `the field "added"`: padded(laterField)} {
		inStore(t, func(t *testing.T, s *Store, _ *sandbox.Sandbox) {
			ctx, client := t.Context(), s.account.PageBlob(Container, "doc")
			must(t, s.create(ctx, "doc"))
			stored, err := client.UploadPages(ctx, streaming.NopCloser(bytes.NewReader(frame)), blob.HTTPRange{Count: int64(len(frame))}, nil)
			must(t, err)

			_, readErr := s.Read(ctx, "doc", new(note))
			_, _, lockErr := s.Lock(ctx, "doc", new(note))
			for _, err := range []error{readErr, lockErr, Update(ctx, s, "doc", func(*note) (bool, error) { return true, nil })} {
				if err == nil || !strings.Contains(err.Error(), want) || !strings.HasSuffix(err.Error(), "upgrade imgsync") {
					t.Errorf("got %v, want %q", err, want)
				}
			}
			now, err := client.GetProperties(ctx, nil)
			must(t, err)
			if *now.ETag != *stored.ETag || *now.LeaseStatus != "unlocked" {
				t.Errorf("it was changed or left %s", *now.LeaseStatus)
			}
		})
	}
}
