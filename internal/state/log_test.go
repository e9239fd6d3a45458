package state

import (
	"context"
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/imgsync/imgsync/internal/sandbox"
	"github.com/imgsync/imgsync/internal/sandbox/faults"
)

// diary is a document whose changes each add a line.
type diary struct {
	Lines  []string `json:"lines"`
	author string
}

func (d *diary) Label() any { return &d.author }

func (d *diary) Replay(decode func(any) error) error {
	var line string
	err := decode(&line)
	d.Lines = append(d.Lines, line)
	return err
}

func (d *diary) add(ctx context.Context, lock *Lock, line string) error {
	d.Lines = append(d.Lines, line)
	return lock.WriteChange(ctx, d, line)
}

// noise is text that gzip cannot make smaller than size.
func noise(seed byte, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func wantStored(t *testing.T, s *Store, want diary) {
	t.Helper()
	var got diary
	_, err := s.Read(t.Context(), "doc", &got)
	must(t, err)
	if !slices.Equal(got.Lines, want.Lines) || got.author != want.author {
		t.Fatalf("read %d lines by %q; want %d by %q", len(got.Lines), got.author, len(want.Lines), want.author)
	}
}

func bytesWritten(box *sandbox.Sandbox) (n int64) {
	for _, e := range box.Record().Entries() {
		if e.Request != nil {
			n += e.Request.BytesIn
		}
	}
	return n
}

func TestAChangeCostsTheSameInALargeDocument(t *testing.T) {
	inStore(t, func(t *testing.T, s *Store, box *sandbox.Sandbox) {
		const changes = 250
		doc := diary{Lines: []string{noise(0, 300<<10)}, author: "me"}
		ctx, lock, err := s.Lock(t.Context(), "doc", new(diary))
		must(t, err)
		defer lock.Release(ctx)
		must(t, lock.Write(ctx, &doc))
		before := bytesWritten(box)
		for n := range changes {
			must(t, doc.add(ctx, lock, noise(byte(n), 500)))
		}
		if each := (bytesWritten(box) - before) / changes; each > 2*pageSize {
			t.Errorf("a change took %d bytes", each)
		}
		wantStored(t, s, doc)

		must(t, lock.Write(ctx, &doc))
		found, err := s.download(ctx, "doc")
		must(t, err)
		if lock.HasLog() || found.frames[len(magic)] != plainFormat {
			t.Error("a whole write did not return to version 1")
		}
		wantStored(t, s, doc)
	})
}

func TestASmallDocumentStaysInVersion1(t *testing.T) {
	inStore(t, func(t *testing.T, s *Store, _ *sandbox.Sandbox) {
		doc := diary{author: "me"}
		ctx, lock, err := s.Lock(t.Context(), "doc", new(diary))
		must(t, err)
		defer lock.Release(ctx)
		for n := range 10 {
			must(t, doc.add(ctx, lock, noise(byte(n), 500)))
			if lock.HasLog() {
				t.Fatalf("change %d went to a log", n)
			}
		}
		// A reader that knows of no label gets the document all the same.
		var plain struct{ Lines []string }
		if _, err := s.Read(ctx, "doc", &plain); err != nil || len(plain.Lines) != 10 {
			t.Errorf("got %d lines, %v", len(plain.Lines), err)
		}
	})
}

func TestADocumentBeyondOneRequestIsWholeOrAbsent(t *testing.T) {
	inStore(t, func(t *testing.T, s *Store, box *sandbox.Sandbox) {
		doc := diary{Lines: []string{"small"}, author: "me"}
		ctx, lock, err := s.Lock(t.Context(), "doc", new(diary))
		must(t, err)
		defer lock.Release(ctx)
		must(t, lock.Write(ctx, &doc))
		small := doc

		// The second of the two requests is refused, as if the run had been killed between them.
		must(t, box.Faults().Add(faults.Fault{Kind: "error", Match: "comp=page", Skip: 1, Status: 400, Code: "InvalidInput"}))
		if err := doc.add(ctx, lock, noise(1, maxWrite+pageSize)); err == nil {
			t.Fatal("the write was not refused")
		}
		wantStored(t, s, small)

		must(t, doc.add(ctx, lock, "after the failure"))
		wantStored(t, s, doc)
		must(t, doc.add(ctx, lock, "in the log"))
		wantStored(t, s, doc)
	})
}
