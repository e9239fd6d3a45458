package state

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
)

// A blob holds a row of frames. A frame is an 8-byte tag, the payload's length as a
// big-endian uint64, and the payload: JSON in gzip, whose CRC guards it.
//
// The first frame is the document, and its tag ends in the format's version. Its label may
// follow. In version 1 that is all. In version 2 a log comes next: changes, and
// perhaps the whole document again, up to a header of zeros.
const (
	magic        = "imgsync"
	plainFormat  = 1
	loggedFormat = 2
	documentTag  = magic + "\x01"
	labelTag     = "imglabel"
	changeTag    = "imgdelta"

	tagSize    = 8
	headerSize = 16
	// pageSize is that of Azure Stack Hub, a multiple of Azure's.
	pageSize = 4 << 10
	// maxWrite is the most that one Put Page carries. It is also the size of a new blob.
	maxWrite = 4 << 20
	// maxPayload bounds what a damaged frame can claim, or inflate to.
	maxPayload = 1 << 30
)

// Labelled is a document with a label: facts that an older imgsync does not see, and
// drops when it writes. They would make it refuse the document if they were fields of it.
type Labelled interface {
	// Label returns a pointer to them.
	Label() any
}

// Logged is a document that Lock.WriteChange can store change by change.
type Logged interface {
	// Replay gets one stored change by calling decode, and applies it.
	Replay(decode func(change any) error) error
}

// A gzip writer costs a megabyte, and a rollout saves its journal at every step.
var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
	return w
}}

func appendFrame(data []byte, tag string, value any) ([]byte, error) {
	var payload bytes.Buffer
	w, _ := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&payload)
	if err := errors.Join(json.NewEncoder(w).Encode(value), w.Close()); err != nil {
		return nil, err
	}
	data = append(data, tag...)
	data = binary.BigEndian.AppendUint64(data, uint64(payload.Len()))
	return append(data, payload.Bytes()...), nil
}

// encode gives the frames of a whole document.
func encode(doc any) ([]byte, error) {
	frames, err := appendFrame(nil, documentTag, doc)
	labelled, hasLabel := doc.(Labelled)
	if err != nil || !hasLabel {
		return frames, err
	}
	return appendFrame(frames, labelTag, labelled.Label())
}

// padded returns a copy of frames with the header of zeros that ends them, in whole pages.
func padded(frames []byte) []byte {
	pages := make([]byte, paddedLength(len(frames)))
	copy(pages, frames)
	return pages
}

func paddedLength(n int) int { return (n + headerSize + pageSize - 1) / pageSize * pageSize }

// contents is a blob's frames, still compressed.
type contents struct {
	// document is the last whole one, and is nil in a blob that was never written. The changes follow it.
	document, label []byte
	changes         [][]byte
	// wholeStart and wholeEnd enclose that document and its label. end is where the last frame ends.
	wholeStart, wholeEnd, end int
	// need is how much of the blob to read, where the data was too short to tell.
	need int
}

// split finds the frames in data, which is the start of a blob.
func split(data []byte) (c contents, err error) {
	switch {
	case len(bytes.Trim(data, "\x00")) == 0:
		return c, nil
	case len(data) < headerSize || !bytes.HasPrefix(data, []byte(magic)):
		return c, errors.New("this blob is not imgsync's; move it out of the container")
	case data[len(magic)] > loggedFormat:
		return c, fmt.Errorf("stored in format %d, and this imgsync reads up to %d; upgrade imgsync", data[len(magic)], loggedFormat)
	}
	logged := data[len(magic)] == loggedFormat
	for {
		start := c.end
		if start+headerSize > len(data) {
			c.need = start + headerSize
			return c, nil
		}
		tag := string(data[start : start+tagSize])
		if start == 0 {
			tag = documentTag
		}
		endsLog := tag == strings.Repeat("\x00", tagSize)
		// In version 1, whatever else follows the document is left over from a longer one.
		endsPlain := !logged && start > 0 && (tag != labelTag || c.label != nil)
		if endsLog || endsPlain {
			return c, nil
		}
		end := start + headerSize + int(min(binary.BigEndian.Uint64(data[start+tagSize:]), maxPayload))
		if end > len(data) {
			c.need = end + headerSize
			return c, nil
		}
		payload := data[start+headerSize : end]
		switch tag {
		case documentTag:
			c = contents{document: payload, wholeStart: start, wholeEnd: end}
		case labelTag:
			c.label, c.wholeEnd = payload, end
		case changeTag:
			c.changes = append(c.changes, payload)
		default:
			return c, damaged(fmt.Errorf("no frame starts at byte %d", start))
		}
		c.end = end
	}
}

// decode reports false for a blob that was created and never written.
func (c contents) decode(out any) (bool, error) {
	if c.document == nil {
		return false, nil
	}
	if err := decodePayload(c.document, out); err != nil {
		return false, err
	}
	if labelled, wantsLabel := out.(Labelled); wantsLabel && c.label != nil {
		text, err := inflate(c.label)
		if err == nil {
			err = json.Unmarshal(text, labelled.Label())
		}
		if err != nil {
			return false, damaged(err)
		}
	}
	for _, payload := range c.changes {
		logged, takesChanges := out.(Logged)
		if !takesChanges {
			return false, errors.New("stored with a log of changes that this imgsync does not know; upgrade imgsync")
		}
		if err := logged.Replay(func(change any) error { return decodePayload(payload, change) }); err != nil {
			return false, err
		}
	}
	return true, nil
}

func inflate(payload []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, maxPayload))
}

// decodePayload refuses a field that it does not know, which would be gone after the next write.
func decodePayload(payload []byte, out any) error {
	text, err := inflate(payload)
	if err != nil {
		return damaged(err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(out); err == nil {
		return nil
	}
	if field, isNew := strings.CutPrefix(err.Error(), "json: unknown field "); isNew {
		return fmt.Errorf("stored by a newer imgsync, with the field %s that this one would lose; upgrade imgsync", field)
	}
	return damaged(err)
}

func damaged(cause error) error {
	return fmt.Errorf("the document is damaged; restore the blob from a backup or snapshot: %w", cause)
}
