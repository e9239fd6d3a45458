package rollout

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/imgsync/imgsync/internal/state"
)

// TakeOver moves the record and the pause of Fleet.RenamedFrom to the fleet's name. Until then
// they count as the fleet's own, and whatever locks the fleet moves them too.
func TakeOver(ctx context.Context, f Fleet) error {
	ctx, b, err := f.openBook(ctx)
	if err == nil {
		b.close(ctx)
	}
	return err
}

// former is the fleet under the name that it had.
func (f *Fleet) former() *Fleet {
	old := *f
	old.Name, old.RenamedFrom = f.RenamedFrom, ""
	return &old
}

// takeOver writes each new document before it removes the old one, so the next run can repeat it after a kill.
func (f *Fleet) takeOver(ctx context.Context, b *book) error {
	former := f.former()
	oldPause, err := locate[pause](ctx, former, former.pauseName())
	if err == nil && oldPause.doc.Paused {
		err = f.setPause(ctx, oldPause.doc)
	}
	if err == nil && oldPause.Exists {
		err = f.removePause(ctx, oldPause)
	}
	if err != nil {
		return fmt.Errorf("take over the pause of fleet %s: %w", former.Name, err)
	}

	old, err := former.locateRecord(ctx)
	if err == nil && old.Exists {
		err = f.moveRecord(ctx, old, b)
	}
	if err != nil {
		return fmt.Errorf("take over the record of fleet %s: %w", former.Name, err)
	}
	return nil
}

func (f *Fleet) moveRecord(ctx context.Context, old located[record], to *book) error {
	var moving record
	held, lock, err := f.store().Lock(ctx, old.name, &moving)
	if err != nil {
		return err
	}
	defer lock.Release(held)
	if err := to.record.absorb(moving, f); err != nil {
		return err
	}
	f.sign(to)
	if err := to.write(ctx, func(*record) {}); err != nil {
		return err
	}
	return f.vacate(held, lock, old.next, &record{label: recordLabel{Owner: f.owner()}})
}

func (f *Fleet) removePause(ctx context.Context, old located[pause]) error {
	held, lock, err := f.store().Lock(ctx, old.name, new(pause))
	if err != nil {
		return err
	}
	defer lock.Release(held)
	return f.vacate(held, lock, old.next, &pause{owner: f.owner()})
}

// vacate deletes a document. Where a namesake's comes next it leaves an empty one, since locate stops at a gap.
func (f *Fleet) vacate(ctx context.Context, lock *state.Lock, next string, empty any) error {
	followers, err := f.store().List(ctx, next)
	switch {
	case err != nil:
		return err
	case len(followers) > 0:
		return lock.Write(ctx, empty)
	}
	return lock.Delete(ctx)
}

// absorb adds the record of a fleet's former name to its own. Doing so twice changes nothing.
func (r *record) absorb(old record, f *Fleet) error {
	if r.Journal != nil && old.Journal != nil && !r.Journal.Started.Equal(old.Journal.Started) {
		return fmt.Errorf("both this fleet and its former name %s have an unfinished rollout; remove `renamedFrom` until a sync has finished this one, "+
			"or give the other up with `imgsync abandon --fleet %s/%[1]s`", f.RenamedFrom, f.Target)
	}
	if r.Journal == nil && !r.hasSetWork() && (old.Journal != nil || old.hasSetWork()) {
		r.Journal, r.Set, r.label = old.Journal, old.Set, old.label
	}
	r.Holds = union(old.Holds, r.Holds, func(h HeldVersion) string { return h.Image + " " + h.Version })
	r.Retired = union(old.Retired, r.Retired, func(disk retiredDisk) string { return strings.ToLower(disk.Disk) })
	r.History = union(old.History, r.History, func(o Outcome) int64 { return o.Ended.UnixNano() })
	slices.SortStableFunc(r.History, func(a, b Outcome) int { return a.Ended.Compare(b.Ended) })
	if len(old.Attached) > 0 {
		maps.Copy(old.Attached, r.Attached)
		r.Attached = old.Attached
	}
	return nil
}

// union has the items of earlier whose key is not in later, and then those of later.
func union[T any, K comparable](earlier, later []T, key func(T) K) []T {
	known := map[K]bool{}
	for _, item := range later {
		known[key(item)] = true
	}
	return append(slices.DeleteFunc(slices.Clone(earlier), func(item T) bool { return known[key(item)] }), later...)
}
