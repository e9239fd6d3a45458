package rollout

import (
	"context"
	"slices"
	"strings"

	"github.com/imgsync/imgsync/internal/azure"
	"github.com/imgsync/imgsync/internal/state"
)

// Orphan is a record or a pause that still asks for something, while none of the fleets in question attends to it.
type Orphan struct {
	// ResourceGroup and Fleet are the name that it is stored under, in lower case.
	ResourceGroup, Fleet string
	// Target, Container and Images say whose it is, as in Fleet. An older imgsync stored
	// no Target, and the other two only as far as its rollouts tell.
	Target, Container string
	Images            []string
	// Machines has the lower-cased names of the members that its fleet is known to have had.
	Machines []string
	// Locked means that a run is at work on it.
	Locked bool
	// Unfinished describes its open journal, and is "" without one.
	Unfinished string
	// Paused is the reason for its pause, and is "" without one.
	Paused string
	Holds  []HeldVersion
	// Heir is the fleet that takes it over by RenamedFrom, or whose own it is while that has no image. It may be nil.
	Heir *Fleet
}

// FindOrphans lists an account, and reads each record and pause that is not plainly one of the fleets'.
// It includes all that stand under a fleet's former name. A fleet without an Image attends to no rollout and no hold.
func FindOrphans(ctx context.Context, account *azure.Account, fleets []*Fleet) ([]Orphan, error) {
	documents, err := listDocuments(ctx, account, "")
	if err != nil {
		return nil, err
	}
	plain := map[string]bool{}
	for _, f := range fleets {
		plain[f.pauseName()] = true
		plain[f.recordName()] = plain[f.recordName()] || f.Image != ""
	}
	documents = slices.DeleteFunc(documents, func(d *document) bool { return plain[d.name] })
	if err := readAll(ctx, documents); err != nil {
		return nil, err
	}

	var orphans []Orphan
	for _, d := range documents {
		o := d.orphan(documents)
		if n := slices.IndexFunc(fleets, d.belongsTo); n >= 0 {
			o.Heir = fleets[n]
		}
		switch {
		case o.Heir != nil && !strings.EqualFold(o.Heir.Name, d.fleet):
			orphans = append(orphans, o)
		case o.Heir != nil && (o.Heir.Image != "" || d.isPause() || d.upkeepFinishes(o.Heir)):
			continue
		case o.Unfinished != "" || o.Paused != "" || len(o.Holds) > 0:
			orphans = append(orphans, o)
		}
	}
	return orphans, nil
}

func (d *document) upkeepFinishes(f *Fleet) bool {
	return d.record.Journal != nil && d.record.Journal.Goal.growsDisks() && f.Upkeep.ListMachines && d.record.misfit(f) == nil
}

// orphan takes what a pause does not tell from the record of its name among all.
func (d *document) orphan(all []*document) Orphan {
	past := &d.record
	for _, other := range all {
		if d.isPause() && other.name == state.Name(recordFolder, d.group, d.fleet) {
			past = &other.record
		}
	}
	o := Orphan{ResourceGroup: d.group, Fleet: d.fleet, Machines: past.machineNames(), Locked: d.locked, Paused: d.pause.why(), Holds: d.record.Holds}
	if d.unfinished() {
		o.Unfinished = d.record.describeOpenWork()
	}
	if owner := d.owner(); owner != nil {
		o.Target, o.Container, o.Images = owner.Target, owner.Container, owner.Images
		return o
	}
	if j := past.Journal; j != nil {
		o.Container, o.Images = j.container(), []string{j.Goal.Name}
	}
	for _, outcome := range past.History {
		o.Images = append(o.Images, outcome.Image)
	}
	o.Images = distinctNames(o.Images)
	return o
}
