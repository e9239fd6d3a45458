package pipeline

import (
	"slices"

	"github.com/imgsync/imgsync/internal/register"
)

// addLatest takes the held versions out of the gallery's latest. It lets the pinned one count
// once that is through its gate, free of holds, and on the target's machines.
func (p *Plan) addLatest(i *image, usable bool, o forecast) {
	for _, v := range i.holds.counting {
		p.add(KindExclude, i.atVersion(v), "", "it leaves the gallery's latest, since "+i.holds.against[v].String(), Cost{})
	}
	if i.target.registry.Mode != register.Gallery || !usable || !i.readyForLatest(o) {
		return
	}
	hiddenAhead := i.gated() && (i.registration.Excluded || i.hidden && i.registration.State != register.Ready)
	switch {
	case i.wasHeld() && o.expectsNoHold(i):
		p.add(KindLatest, i, "", "it was kept out of the gallery's latest while it was held", Cost{})
	case !i.wasHeld() && hiddenAhead:
		p.add(KindLatest, i, "", "it was kept out of the gallery's latest until its promotion", Cost{})
	}
}

// wasHeld reports whether a hold, cleared or not, keeps the pinned version out of latest.
func (i *image) wasHeld() bool { return i.held() || i.registration.Held }

// readyForLatest reports whether the target itself will have the version through its gate and on its machines.
func (i *image) readyForLatest(o forecast) bool {
	if i.staged || i.deferred || i.barred() != "" || i.target.pinsErr != nil || i.belowAccepted() {
		return false
	}
	gate := o.weigh(i.gate)
	if gate.severity() > lagging || o.options.Scope == Replicate && len(gate) > 0 {
		return false
	}
	return i.everyFleet(func(f *fleet) bool { return !o.stuck[f.spec] && (f.report.Failure == "" || o.options.ClearHold) })
}

// expectsNoHold reports whether this run will clear every hold on the pinned version, and finish every rollout to it.
func (o forecast) expectsNoHold(i *image) bool {
	outlastsTheRun := func(l lag) bool {
		pin, _ := l.target.Pin(i.spec.Name)
		rolls := o.options.Scope != Replicate && o.selected.has(l) && !o.stuck[l.fleet] && pin.Version == i.version.Version
		return !rolls || l.severity == stalled || l.severity == barred && !o.options.ClearHold
	}
	return !slices.ContainsFunc(i.holds.against[i.version.Version], outlastsTheRun)
}
