package pipeline

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"

	"github.com/imgsync/imgsync/internal/azure"
	"github.com/imgsync/imgsync/internal/register"
	"github.com/imgsync/imgsync/manifests"
	"github.com/imgsync/imgsync/rollout"
)

// Observation is the selected targets as Observe found them. It holds sources
// open until Close.
type Observation struct {
	manifest *manifests.Manifest
	options  Options
	targets  []*target
	versions []*version
	// peers are the places of all targets, selected or not, by registryKey.
	peers map[string][]register.Place
	// selected is what the whole run has, in all its rounds.
	selected selection
	// sweeps has the targets in which retention found something old.
	sweeps   []*sweep
	surveyor *surveyor

	// In a round of Run, run is that run and earlier has the fleets of the rounds before,
	// whose plans took allotted of the run's MaxMachines.
	run      *run
	earlier  []*fleet
	allotted int
}

// Observe reads what a plan needs, and writes nothing. It waits for every
// target. Its error is for a bad filter or a context that ended.
func Observe(ctx context.Context, m *manifests.Manifest, options Options) (*Observation, error) {
	options.stages = true
	o, err := open(ctx, m, options)
	if err != nil {
		return nil, err
	}
	o.observeVersions(ctx)
	each(o.openTargets(), parallelTargets, func(t *target) { o.observeFleets(ctx, t, rollout.ObserveOptions{Preflight: true}) })
	o.observeAllNeighbours(ctx)
	o.judgeOrphans()
	o.observeOrder(ctx)
	o.observeGalleryHolds(ctx)
	o.observeRetention(ctx)
	if ctx.Err() != nil {
		return nil, errors.Join(context.Cause(ctx), o.Close())
	}
	return o, nil
}

// Close lets go of the sources.
func (o *Observation) Close() (err error) {
	for _, v := range o.versions {
		if v.prepared != nil {
			err = errors.Join(err, v.prepared.Close())
		}
	}
	return err
}

// open selects the targets and opens them all.
func open(ctx context.Context, m *manifests.Manifest, options Options) (*Observation, error) {
	o, err := choose(m, options)
	if err == nil {
		race(o.targets, o.options.Grace, func(t *target) bool { return o.openTarget(ctx, t) }).tasks.Wait()
	}
	return o, err
}

// choose selects the targets. It makes no request.
func choose(m *manifests.Manifest, options Options) (*Observation, error) {
	chosen, err := options.Filter.apply(m)
	if err != nil {
		return nil, err
	}
	o := &Observation{manifest: m, options: options.withDefaults(), peers: map[string][]register.Place{}}
	for _, c := range chosen {
		t := newTarget(m, c, options.Scope == Rollout || len(options.Filter.Fleets) > 0)
		if !options.everyFleet {
			t.fleets = slices.DeleteFunc(t.fleets, func(f *fleet) bool { return f.unpublished() || f.image == nil && options.Scope == Rollout })
		}
		switch options.intent.narrow(t); {
		case options.channel != "" && t.spec.Channel != options.channel:
			continue
		case options.Scope == Replicate:
			t.fleets = nil
		case options.Scope == Rollout && len(t.fleets) == 0:
			continue // It has no part in the run, and must not count as one that finished.
		}
		o.targets = append(o.targets, t)
	}
	o.selected = selectionOf(o.targets)
	o.stage()
	for _, t := range m.Targets {
		if key := registryKey(t); key != "" {
			o.peers[key] = append(o.peers[key], register.Place{Account: t.StorageAccount, Container: t.Container})
		}
	}
	return o, nil
}

// openTarget opens the account and takes a first look at its replicas and
// registrations. It thus meets every service that a copy will depend on.
func (o *Observation) openTarget(ctx context.Context, t *target) bool {
	if t.err = t.open(ctx, o.options, o.peers[registryKey(owner(t.spec))]); t.err != nil {
		return false
	}
	if o.takeStock(ctx, t); unanswered(t.stockErr) {
		t.err = t.stockErr
		return false
	}
	for _, i := range t.images {
		if t.borrows() {
			i.observeLoan(ctx)
			continue
		}
		if i.inspect(ctx); unanswered(i.replica.Problem) {
			t.err = i.replica.Problem // Planning the copy would wait for it all over again.
			return false
		}
		i.registration, i.registrationErr = register.Observe(ctx, t.registry, i.registerImage())
	}
	if o.options.Scope == Replicate && o.channel(t.spec.Channel).PromoteFrom != "" {
		t.readPins(ctx) // Only a promoted version becomes the gallery's latest.
	} else if o.options.Scope != Replicate {
		t.readPins(ctx)
		o.amendPins(t)
	}
	t.clearHold = o.options.ClearHold
	return true
}

// unanswered reports an error that outlasted every retry and says nothing about a blob.
func unanswered(err error) bool {
	return azure.Status(err) >= http.StatusInternalServerError || silent(err)
}

func silent(err error) bool { return errors.As(err, new(net.Error)) }

func (o *Observation) openTargets() []*target {
	return slices.DeleteFunc(slices.Clone(o.targets), func(t *target) bool { return t.err != nil })
}

func (o *Observation) openFleets() (fleets []*fleet) {
	for _, t := range o.openTargets() {
		fleets = append(fleets, t.fleets...)
	}
	return fleets
}

// observeFleets looks at a target's fleets, and for what no fleet attends to.
func (o *Observation) observeFleets(ctx context.Context, t *target, options rollout.ObserveOptions) {
	if o.options.Scope == Replicate {
		return
	}
	ctx = azure.WithSnapshot(ctx) // The search, the rollouts and the upkeep read the same records, machines and disks.
	o.findOrphans(ctx, t)
	each(t.fleets, parallelTargets, func(f *fleet) { o.observeFleet(ctx, f, options) })
}

func (o *Observation) observeFleet(ctx context.Context, f *fleet, options rollout.ObserveOptions) {
	f.shut = windowShut(f.spec, o.options)
	if f.image == nil {
		o.observeImageless(ctx, f, options.Health)
		return
	}
	if f.err = f.target.pinsErr; f.err != nil {
		return
	}
	options.AcceptSick = o.options.AllowDowngrade || f.image.retreats()
	options.Claims, options.IgnoreOtherHolds = true, o.options.ClearHold
	f.report, f.err = rollout.Observe(ctx, f.target.rolloutFleet(f.spec, o.options), f.image.goal(), options)
	if f.err == nil && f.image.belowAccepted() {
		f.err = o.observeAccepted(ctx, f)
	}
	if f.err == nil && options.Preflight {
		f.err = f.observeRegion(ctx)
	}
	if f.err == nil {
		o.observeUpkeep(ctx, f)
	}
}
