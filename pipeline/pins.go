package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/imgsync/imgsync/internal/azure"
	"github.com/imgsync/imgsync/internal/event"
	"github.com/imgsync/imgsync/internal/state"
	"github.com/imgsync/imgsync/manifests"
	"github.com/imgsync/imgsync/rollout"
)

// acceptedPins is a target's record of the pins that it took. A stale checkout
// looks like a deliberate revert, and only this tells them apart.
type acceptedPins struct {
	// Images is by the image's lower-cased name.
	Images map[string]pinRecord `json:"images"`
	// Kept has the old versions and disks that retention found needed, each with a resource that uses it, or "".
	// It also has the held gallery versions that are known to be kept out of latest.
	Kept map[string]azure.ID `json:"kept,omitempty"`
}

// pinRecord is all that a target remembers of one image.
type pinRecord struct {
	// Changes has the newest last, and that one is the accepted pin.
	Changes []pinChange `json:"changes"`
	// Promotions has the newest last. Awaited means that the target has yet to accept that one.
	Promotions []pinChange  `json:"promotions,omitempty"`
	Awaited    bool         `json:"awaited,omitempty"`
	Revoked    []revocation `json:"revoked,omitempty"`
}

type pinChange struct {
	Version manifests.Version `json:"version"`
	// Downgrade means that someone asked for a lower version.
	Downgrade bool      `json:"downgrade,omitempty"`
	By        string    `json:"by"`
	Time      time.Time `json:"time"`
	Reason    string    `json:"reason"`
	// Cause is set for a rollback or a revocation, and From is then the version that it left.
	Cause cause             `json:"cause,omitempty"`
	From  manifests.Version `json:"from,omitzero"`
	// Waiver is set for a pin that skipped its gates.
	Waiver waiver `json:"waiver,omitzero"`
}

type waiver struct {
	By     string `json:"by,omitempty"`
	Reason string `json:"reason"`
}

// keptChanges bounds an image's history.
const keptChanges = 50

// of is zero, and so below every pin, where the target has accepted none.
func (p *acceptedPins) of(image string) pinChange {
	if changes := p.record(image).Changes; len(changes) > 0 {
		return changes[len(changes)-1]
	}
	return pinChange{}
}

func (p *acceptedPins) add(image string, c pinChange) {
	p.change(image, func(r *pinRecord) {
		r.Awaited = !c.Downgrade && r.promoted().Version.Compare(c.Version) > 0
		r.Changes = append(r.Changes[max(0, len(r.Changes)+1-keptChanges):], c)
	})
}

func (c pinChange) String() string {
	return fmt.Sprintf("%s (by %s at %s)", c.Version, c.By, c.Time.Format(time.RFC3339))
}

func (t *target) store() *state.Store { return state.New(t.registry.Account) }

// pinsName goes by the replicas' container, so that renaming a target forgets nothing.
func (t *target) pinsName() string { return state.Name("pins", t.spec.Container) }

// excuses a refusal of the state container where no machine is at stake, since
// a SAS from someone else may cover the replicas alone.
func (t *target) excuses(err error) bool { return len(t.spec.Fleets) == 0 && azure.IsForbidden(err) }

func (t *target) readPins(ctx context.Context) {
	switch _, err := t.store().Read(ctx, t.pinsName(), &t.pins); {
	case t.excuses(err):
		t.untracked = true
	case err != nil:
		t.pinsErr = fmt.Errorf("read the accepted pins: %w", err)
	}
}

// accepted is the pin that the target had when it was opened.
func (i *image) accepted() pinChange { return i.target.pins.of(i.spec.Name) }

func (i *image) belowAccepted() bool { return i.version.Version.Compare(i.accepted().Version) < 0 }

func (i *image) fleets() (fleets []*fleet) {
	for _, f := range i.target.fleets {
		if f.image == i {
			fleets = append(fleets, f)
		}
	}
	return fleets
}

// newestRunning is the highest version among the fleet's machines that is not revoked.
func (f *fleet) newestRunning() (newest manifests.Version) {
	for _, m := range f.report.Machines {
		if v, err := manifests.ParseVersion(m.Version); err == nil && v.Compare(newest) > 0 && !f.target.pins.isRevoked(f.spec.Image, v) {
			newest = v
		}
	}
	return newest
}

func (f *fleet) aheadOfPin() bool {
	return f.report != nil && f.newestRunning().Compare(f.image.version.Version) > 0
}

func (i *image) staleMessage(than string) string {
	return fmt.Sprintf("the pin %s %s is lower than %s: update this checkout of the manifest, or go back on purpose with --allow-downgrade",
		i.spec.Name, i.version.Version, than)
}

func (i *image) staleAgainstAccepted() string {
	return i.staleMessage("the accepted " + i.accepted().String())
}

// stale says why the fleet's pin counts as a downgrade that nobody asked for, or is "".
func (f *fleet) stale() string {
	i := f.image
	switch accepted := i.accepted(); {
	case i.barred() != "":
		return i.barred()
	case i.belowAccepted() && (f.report.Outdated() > 0 || !i.acceptedFailed()):
		return i.staleAgainstAccepted()
	case f.aheadOfPin() && (accepted.Version != i.version.Version || !accepted.Downgrade):
		return i.staleMessage(f.newestRunning().String() + ", which machines of this fleet already run")
	case f.report.Outdated() > 0:
		return i.behindPromotion()
	}
	return ""
}

// acceptedFailed reports whether a fleet holds the accepted version. That kept the
// target's other fleets from starting, so it speaks for them too.
func (i *image) acceptedFailed() bool {
	return slices.ContainsFunc(i.fleets(), func(f *fleet) bool { return f.holdsAccepted })
}

// observeAccepted asks whether the accepted version, which is above the pin, failed in f.
func (o *Observation) observeAccepted(ctx context.Context, f *fleet) error {
	goal := f.image.goal()
	goal.Image.Version = f.image.accepted().Version.String()
	report, err := rollout.Observe(ctx, f.target.rolloutFleet(f.spec, o.options), goal, rollout.ObserveOptions{})
	f.holdsAccepted = err == nil && report.Failure != ""
	return err
}

// supersededError means that another run changed the accepted pin during this one.
type supersededError struct {
	image *image
	by    pinChange
}

func (e supersededError) Error() string {
	return fmt.Sprintf("another run has accepted %s %s, so %s goes no further", e.image.spec.Name, e.by, e.image.version.Version)
}

// accept makes the image's pin the accepted one, unless a rival has won since
// the plan: one with a higher pin, or one that went back on purpose.
func (i *image) accept(ctx context.Context, o Options) error {
	t, pin, planned := i.target, i.version.Version, i.accepted()
	if t.untracked {
		return nil
	}
	change := pinChange{Version: pin, By: actor(o.Env), Time: time.Now().UTC(), Reason: i.why(o), Waiver: i.waiver}
	for _, f := range i.fleets() {
		change.Downgrade = change.Downgrade || f.aheadOfPin()
	}
	if change.Downgrade = o.AllowDowngrade && (change.Downgrade || i.belowAccepted()); change.Downgrade {
		change.Reason += ", with --allow-downgrade"
	}
	err := state.Update(ctx, t.store(), t.pinsName(), func(pins *acceptedPins) (bool, error) {
		now := pins.of(i.spec.Name)
		moved, higher := now.Version != planned.Version || !now.Time.Equal(planned.Time), now.Version.Compare(pin) > 0
		switch {
		case pins.bar(i.spec.Name, pin, o.ClearHold) != "":
			return false, barredError{pins.bar(i.spec.Name, pin, o.ClearHold)}
		case now.Version == pin && !now.Time.IsZero():
			return false, nil
		case higher && (moved || !o.AllowDowngrade), moved && now.Downgrade:
			return false, supersededError{i, now}
		}
		pins.add(i.spec.Name, change)
		return true, nil
	})
	if t.excuses(err) {
		o.Events.Emit(event.Event{Kind: event.Info, Target: t.spec.Name, Message: "the accepted pin is not recorded, since the container " + state.Container + " is out of reach"})
		return nil
	}
	return err
}

// stillAccepted is asked before each machine, so that of two runs one version wins.
func (i *image) stillAccepted(ctx context.Context) error {
	var pins acceptedPins
	info, err := i.target.store().Read(ctx, i.target.pinsName(), &pins)
	if now := pins.of(i.spec.Name); err == nil && info.Exists && now.Version != i.version.Version {
		return supersededError{i, now}
	}
	if bar := pins.bar(i.spec.Name, i.version.Version, true); bar != "" {
		return barredError{bar}
	}
	return err
}

// actor names whoever started the run, as the runner tells it. It proves nothing.
func actor(env func(string) string) string {
	host, _ := os.Hostname()
	return cmp.Or(env("GITHUB_ACTOR"), env("BUILD_REQUESTEDFOR"), env("USER"), env("USERNAME"), "unknown") + "@" + cmp.Or(host, "unknown")
}
