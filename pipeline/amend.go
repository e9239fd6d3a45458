package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/imgsync/imgsync/internal/azure"
	"github.com/imgsync/imgsync/internal/event"
	"github.com/imgsync/imgsync/internal/state"
	"github.com/imgsync/imgsync/manifests"
	"github.com/imgsync/imgsync/rollout"
)

// amender puts revocations, rollbacks and promotions into a target's pins. It
// does so twice: in memory, so that the plan shows their effect, and in Azure
// once the plan is approved, before any other work.
type amender struct {
	target   *target
	manifest *manifests.Manifest
	options  Options
	time     time.Time
}

// amendPins follows readPins.
func (o *Observation) amendPins(t *target) {
	if t.pinsErr == nil && !t.untracked {
		t.amender = &amender{t, o.manifest, o.options, time.Now().UTC()}
		t.amendments = t.amender.amend(&t.pins)
	}
}

// amend returns an action for each change that it makes, and for each revocation that is not finished.
func (a *amender) amend(pins *acceptedPins) (actions []Action) {
	add := func(kind Kind, image string, v manifests.Version, reason string) {
		actions = append(actions, Action{Kind: kind, Target: a.target.spec.Name, Image: image, Version: v.String(), Reason: reason})
	}
	for _, name := range slices.Sorted(maps.Keys(a.manifest.Images)) {
		if !receives(a.target.spec, name) {
			continue
		}
		known := len(pins.record(name).Revoked)
		a.revoke(pins, a.manifest.Images[name])
		for n, r := range pins.record(name).Revoked {
			if n >= known || !r.Excluded {
				add(KindRevoke, name, r.Version, r.Reason)
				actions[len(actions)-1].onRecord = n < known
			}
		}
	}
	for _, i := range a.target.images {
		if i.staged {
			continue
		}
		if kind, reason := a.move(pins, i.spec.Name, i.version.Version); kind != "" {
			add(kind, i.spec.Name, i.version.Version, reason)
		}
	}
	return actions
}

func (a *amender) revoke(pins *acceptedPins, image *manifests.Image) {
	for _, v := range slices.SortedFunc(maps.Keys(image.Versions), manifests.Version.Compare) {
		reason := image.Versions[v].Revoked
		if reason == "" || pins.isRevoked(image.Name, v) {
			continue
		}
		pins.change(image.Name, func(r *pinRecord) {
			r.Revoked = append(r.Revoked, revocation{Version: v, Reason: reason, By: actor(a.options.Env), Time: a.time,
				Excluded: a.target.spec.Register != manifests.RegisterGallery})
			r.Awaited = r.Awaited && r.promoted().Version != v
		})
	}
}

// move returns the kind of change that it made to the image's pin, or "".
func (a *amender) move(pins *acceptedPins, image string, pin manifests.Version) (Kind, string) {
	now, promoted, want := pins.of(image), pins.record(image).promoted(), a.options.intent
	c := pinChange{Version: pin, By: actor(a.options.Env), Time: a.time, Reason: a.options.Reason}
	promotion, isPromotion := a.promotionTo(pins, image, c)
	switch {
	case pins.isRevoked(image, pin):
	case want.is(rollingBack, image):
		if now.Version == pin && now.Cause == causeRollback && now.From.Compare(want.from) >= 0 && !pins.record(image).Awaited {
			break
		}
		c.Downgrade, c.Cause, c.From = true, causeRollback, highest(want.from, now.Version, promoted.Version)
		pins.add(image, c)
		return KindAccept, "a rollback, which holds " + c.From.String()
	case pin.Compare(now.Version) < 0 && pins.isRevoked(image, now.Version):
		c.Downgrade, c.Cause, c.From, c.Reason = true, causeRevocation, now.Version, now.Version.String()+" is revoked"
		pins.add(image, c)
		return KindAccept, c.Reason
	case isPromotion && pin.Compare(highest(now.Version, promoted.Version)) > 0 && pins.bar(image, pin, a.options.ClearHold) == "":
		pins.change(image, func(r *pinRecord) {
			r.Promotions, r.Awaited = append(r.Promotions[max(0, len(r.Promotions)+1-keptChanges):], promotion), true
		})
		return KindPromote, "so that no older manifest undoes it"
	case a.options.AllowDowngrade && promoted.Version.Compare(pin) > 0:
		pins.change(image, func(r *pinRecord) { r.Awaited = false })
		return KindAccept, "a downgrade from the promoted " + promoted.Version.String()
	}
	return "", ""
}

// promotionTo gives the change as a promotion, if this run makes one or the manifest tells of one that is not on record.
func (a *amender) promotionTo(pins *acceptedPins, image string, c pinChange) (pinChange, bool) {
	promotesNow := a.options.intent.is(promoting, image)
	stated, isStated := a.target.channel.Promotions[image]
	if !isStated || stated.Version != c.Version || promotesNow && c.Reason != "" {
		return c, promotesNow
	}
	// After a rollback the same version may be pinned again, and that is someone else's decision.
	onRecord := slices.ContainsFunc(pins.record(image).Promotions, func(old pinChange) bool {
		return old.Version == stated.Version && old.Reason == stated.Reason
	})
	if onRecord {
		return c, promotesNow
	}
	c.By, c.Reason = cmp.Or(stated.By, c.By), stated.Reason
	return c, true
}

func highest(versions ...manifests.Version) manifests.Version {
	return slices.MaxFunc(versions, manifests.Version.Compare)
}

// recordAmendments fails the targets that cannot take theirs.
func (r *run) recordAmendments(ctx context.Context, o *Observation, first bool) error {
	each(o.openTargets(), parallelTargets, func(t *target) {
		if len(t.amendments) == 0 {
			return
		}
		err := state.Update(ctx, t.store(), t.pinsName(), func(pins *acceptedPins) (bool, error) { return len(t.amender.amend(pins)) > 0, nil })
		if err != nil && !t.excuses(err) {
			t.err = fmt.Errorf("record the change of pins: %w", err)
			r.fail(t, t.err)
		}
	})
	if !first || o.options.Recorded == nil {
		return nil
	}
	if err := cmp.Or(context.Cause(ctx), o.options.Recorded()); err != nil {
		return fmt.Errorf("%w; targets have the change on record already, so run the same command again", err)
	}
	return nil
}

// excludeRevoked takes the target's revoked versions out of its gallery's latest.
func (a *applier) excludeRevoked(ctx context.Context, t *target) {
	for _, action := range t.amendments {
		v, _ := manifests.ParseVersion(action.Version)
		if r, _ := t.pins.revocation(action.Image, v); action.Kind != KindRevoke || r.Excluded {
			continue
		}
		i := &image{target: t, spec: a.observed.manifest.Images[action.Image], version: &manifests.ImageVersion{Version: v}}
		err := a.registrar.SetLatest(ctx, t.registry, i.registerImage(), false)
		if err == nil {
			err = state.Update(ctx, t.store(), t.pinsName(), func(pins *acceptedPins) (changed bool, _ error) {
				revoked := pins.record(action.Image).Revoked
				if n := slices.IndexFunc(revoked, func(r revocation) bool { return r.Version == v && !r.Excluded }); n >= 0 {
					revoked[n].Excluded, changed = true, true
				}
				return changed, nil
			})
		}
		if err != nil {
			a.failStep(ctx, "revoke", i, err)
		}
	}
}

// lockPatience outlasts the machines that another run has in flight.
const lockPatience = 30 * time.Minute

// holdLeftVersion holds in the fleet what a rollback or a revocation leaves. It
// waits for the fleet's lock, since a rival that sees the new pin soon lets go.
func (a *applier) holdLeftVersion(ctx context.Context, f *fleet) error {
	want := a.options.intent
	if !want.is(rollingBack, f.spec.Image) && !want.is(revoking, f.spec.Image) {
		return nil
	}
	reason := "rolled back"
	if want.verb == revoking {
		reason = "revoked"
	}
	if a.options.Reason != "" {
		reason += ": " + a.options.Reason
	}
	for began, told := time.Now(), false; ; told = true {
		err := rollout.Hold(ctx, f.target.rolloutFleet(f.spec, a.options), want.image, want.from.String(), reason)
		if !errors.Is(err, azure.ErrLocked) {
			return err
		}
		if time.Since(began) > lockPatience {
			return fmt.Errorf("waited %s for another run to let go of the fleet: %w", lockPatience, err)
		}
		if !told {
			a.options.Events.Emit(event.Event{Kind: event.Info, Target: f.target.spec.Name, Fleet: f.spec.Name, Message: "waiting for another run to let go of the fleet"})
		}
		select {
		case <-a.stop:
			return fmt.Errorf("%w, while it waited for another run to let go of the fleet", rollout.ErrStopped)
		case <-time.After(a.options.Session.PollInterval()):
		}
	}
}

// revokedNow reads the target's revocations afresh. What cannot be read adds nothing to those of the plan.
func (i *image) revokedNow(ctx context.Context) []string {
	var pins acceptedPins
	_, _ = i.target.store().Read(ctx, i.target.pinsName(), &pins)
	return pins.revokedVersions(i.spec.Name)
}

// why is the cause of the image's rollouts, for the fleets' history.
func (i *image) why(o Options) string {
	switch accepted := i.accepted(); {
	case i.retreats() && accepted.Cause == causeRollback:
		return joinReasons("rollback from "+accepted.From.String(), accepted.Reason)
	case i.retreats():
		return accepted.Reason
	case i.awaited():
		return joinReasons("promoted", i.target.pins.record(i.spec.Name).promoted().Reason)
	case accepted.Version == i.version.Version && o.Reason == "":
		return accepted.Reason
	}
	return cmp.Or(o.Reason, "pinned in channel "+i.target.spec.Channel)
}

func joinReasons(what, why string) string {
	if why == "" {
		return what
	}
	return what + ": " + why
}
