package blob

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/imgsync/imgsync/internal/sandbox/pages"
)

// The types of blob, as Azure spells them.
const (
	PageBlob  = "PageBlob"
	BlockBlob = "BlockBlob"
)

type account struct {
	name     string
	settings atomic.Pointer[Account]
	export   bool        // holds one disk's grant, and has a reduced API
	expired  atomic.Bool // the grant was revoked, or ended by a fault

	requests, ingress, egress meter

	mu         sync.RWMutex
	containers map[string]*container
	// regenerated counts how often each of the two keys was replaced.
	regenerated [2]int
}

func newAccount(name string) *account {
	return &account{name: name, containers: map[string]*container{}}
}

func (a *account) container(name string) *container {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return a.containers[name]
}

// addContainer reports false, with the existing container, if the name is taken.
func (a *account) addContainer(name string, c *container) (*container, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old := a.containers[name]; old != nil {
		return old, false
	}
	c.blobs = map[string]*blob{}
	a.containers[name] = c
	return c, true
}

type container struct {
	access string // the level of public access, if any

	mu sync.RWMutex
	stamp
	metadata map[string]string
	blobs    map[string]*blob
}

// blob returns the slot for a name. Without create it is nil if the name was never used.
func (c *container) blob(name string, create bool) *blob {
	c.mu.RLock()
	b := c.blobs[name]
	c.mu.RUnlock()
	if b != nil || !create {
		return b
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blobs[name] == nil {
		c.blobs[name] = &blob{}
	}
	return c.blobs[name]
}

// blob is the slot of one name. It outlives deletion, so that creating,
// changing and deleting the blob all happen under one lock.
type blob struct {
	requests, bandwidth meter

	mu sync.Mutex
	state
}

type state struct {
	current      *version // nil while the blob does not exist
	lease        lease
	snapshots    []*version
	lastSnapshot time.Time
	staged       map[string]pages.Disk // uncommitted blocks
}

// version is a blob at one moment. It never changes once it is stored, so it
// can be read without the lock.
type version struct {
	stamp
	kind       string
	content    pages.Disk
	created    time.Time
	generation int64             // changes when the blob is overwritten as a whole
	headers    map[string]string // Content-Type and its like
	metadata   map[string]string
	sequence   int64
	blocks     map[string]pages.Disk // committed blocks
	copied     *copyState
	snapshot   time.Time // zero for the base blob
}

type stamp struct {
	etag     string
	modified time.Time
}

func (s *Service) newStamp() stamp {
	const base = 0x8DE000000000000
	return stamp{fmt.Sprintf(`"0x%X"`, base+s.etags.Add(1)), time.Now().Truncate(time.Second)}
}

func (st stamp) write(h http.Header) {
	h.Set("ETag", st.etag)
	h.Set("Last-Modified", httpTime(st.modified))
}

func httpTime(t time.Time) string { return t.UTC().Format(http.TimeFormat) }

// version returns the snapshot with that id, the base blob for an empty one, or nil.
func (b *blob) version(snapshot string) *version {
	if snapshot == "" {
		return b.current
	}
	if at, err := time.Parse(time.RFC3339Nano, snapshot); err == nil {
		for _, v := range b.snapshots {
			if v.snapshot.Equal(at) {
				return v
			}
		}
	}
	return nil
}
