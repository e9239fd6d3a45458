package rollout

import (
	"cmp"
	"slices"
	"strings"
)

// unit is what the planner knows of a machine.
type unit struct {
	key  string
	name string
	// domain is the zone and fault domain.
	domain  string
	standIn bool
	// outdated means that it does not run what this pass is moving to.
	outdated bool
	// changed means that this rollout put it on the image under test.
	changed bool
	healthy bool
	// parked is a machine that is switched off, and so no part of capacity.
	parked bool
	// busy is a machine that is being added, replaced, proved or removed. It never counts as healthy.
	busy bool
	// spared is a machine that may not be deleted just for being sick.
	spared bool
	// wasSick and wasParked tell how the rollout found it. Only a scale set knows the second.
	wasSick, wasParked bool
}

func (u unit) sick() bool { return !u.healthy && !u.parked && !u.busy }

// situation is everything that a decision rests on.
type situation struct {
	units  []unit
	budget budget
	// exchange means that machines are replaced by new ones, as a scale set's instances are.
	exchange bool
	// staysOff means that a parked machine can be replaced without a boot, so it is the canary only as a last resort.
	staysOff bool
	// proven means that the image has passed its canary.
	proven bool
	// failed means that the image has failed its gate, and undoing that its machines, which may well be sick, go back.
	failed, undoing bool
	// quota is how many more machines this run may start on; at zero the stand-ins go.
	quota int
	// checkpoint is how many more may start before the next rest; at zero the stand-ins stay.
	checkpoint int
}

// decision is the steps that may start now, all at once.
type decision struct {
	// add names, for each new stand-in, the member to clone.
	add             []string
	replace, remove []string
	// grow is how many machines a scale set gets, and retire those that it loses. starts of them begin an exchange.
	grow, starts int
	retire       []string
	// done means that nothing is left for this run.
	done bool
	// stuck says which sick machines keep anything from happening.
	stuck string
}

func (d *decision) acts() bool {
	return len(d.add)+len(d.replace)+len(d.remove)+d.grow+len(d.retire) > 0
}

// tally sorts a situation's units.
type tally struct {
	todo, standIns []unit
	inFlight       map[string]int // members, by domain
	flying         int            // members
	busy           bool
	// spare is how many healthy machines may go before the floor is reached.
	spare int
	// excused counts members that were found sick, and whose sickness is thus not the rollout's doing.
	excused int
	// suspect means that a machine passed its gate and has turned sick since.
	suspect bool
	sick    []string
}

func count(s situation) tally {
	t := tally{inFlight: map[string]int{}, spare: s.budget.unavailable}
	for _, u := range s.units {
		t.busy = t.busy || u.busy
		if u.healthy && !u.busy {
			t.spare++
		}
		if u.sick() {
			t.sick = append(t.sick, u.name)
			t.suspect = t.suspect || (u.changed && !u.wasSick && !s.undoing)
		}
		if u.standIn {
			t.standIns = append(t.standIns, u)
			continue
		}
		if !u.parked {
			t.spare--
		}
		switch {
		case u.busy:
			t.flying++
			t.inFlight[u.domain]++
		case u.outdated && s.quota > 0:
			t.todo = append(t.todo, u)
		case u.sick() && u.wasSick:
			t.excused++
		}
	}
	return t
}

// decide is the one place that keeps the capacity promise. With 20 members,
// surge 2 and nothing unavailable, the floor is 20: the canary makes 21 healthy,
// so one member may go; the second stand-in makes it two; and each member that
// comes back frees the next, whatever the others are doing.
func decide(s situation) decision {
	if s.exchange {
		return exchange(s)
	}
	t := count(s)
	var d decision
	switch {
	case len(t.todo) == 0 && t.flying == 0:
		d.dismiss(s, t)
	case !s.proven && !s.undoing:
		d.prove(s, t)
	default:
		d.advance(s, t)
	}
	if !d.acts() && !d.done && !t.busy && len(t.sick) > 0 && s.checkpoint > 0 {
		d.stuck = strings.Join(t.sick, ", ")
	}
	return d
}

// dismiss removes the stand-ins once no member needs them.
func (d *decision) dismiss(s situation, t tally) {
	if t.suspect && s.quota > 0 {
		return
	}
	spare := t.spare + t.excused
	for _, u := range t.standIns {
		if u.busy || (u.healthy && spare <= 0) {
			continue
		}
		if d.remove = append(d.remove, u.key); u.healthy {
			spare--
		}
	}
	d.done = len(t.standIns) == 0
}

// prove tries the image on one machine alone: a stand-in wherever there is room.
func (d *decision) prove(s situation, t tally) {
	if t.busy {
		return
	}
	if len(t.standIns) < s.budget.surge {
		d.add = []string{templates(t.todo, 0, 1)[0]}
		return
	}
	// The surge is full of an earlier rollout's stand-ins. One makes room, unless
	// they all cover for sick members, one of which can then go first at no cost.
	for _, u := range t.standIns {
		if !u.healthy || t.spare > 0 {
			d.remove = []string{u.key}
			return
		}
	}
	if on := slices.DeleteFunc(slices.Clone(t.todo), func(u unit) bool { return u.parked }); s.staysOff && len(on) > 0 {
		t.todo = on
	}
	d.start(t, 1)
}

func (d *decision) advance(s situation, t tally) {
	for _, u := range t.standIns {
		if !u.busy && !u.healthy && (u.parked || s.undoing || !u.changed) {
			d.remove = append(d.remove, u.key)
		}
	}
	if t.suspect {
		return
	}
	if s.undoing {
		t.spare += t.excused
	}
	// Sick and parked members go at no cost, so only healthy ones call for stand-ins.
	if healthy := slices.DeleteFunc(slices.Clone(t.todo), func(u unit) bool { return !u.healthy }); len(healthy) > 0 {
		sick := len(t.sick)
		want := min(s.budget.surge, s.budget.batch+sick, min(len(healthy), s.quota)+t.flying+sick)
		d.add = templates(healthy, len(t.standIns), want-len(t.standIns))
	}
	d.start(t, min(s.budget.batch-t.flying, s.quota, s.checkpoint))
}

// start picks up to n members: sick ones first, then parked ones, and among
// equals one from the domain that has the fewest in flight.
func (d *decision) start(t tally, n int) {
	rank := func(u unit) int {
		switch {
		case u.sick():
			return 0
		case u.parked:
			return 1
		}
		return 2
	}
	for todo := slices.Clone(t.todo); n > 0 && len(todo) > 0; n-- {
		next := slices.MinFunc(todo, func(a, b unit) int {
			return cmp.Or(rank(a)-rank(b), t.inFlight[a.domain]-t.inFlight[b.domain], cmp.Compare(a.key, b.key))
		})
		if next.healthy {
			if t.spare--; t.spare < 0 {
				return
			}
		}
		t.inFlight[next.domain]++
		d.replace = append(d.replace, next.key)
		todo = slices.DeleteFunc(todo, func(u unit) bool { return u.key == next.key })
	}
}

// templates picks a member to clone for each of n stand-ins, going round the
// domains from the skip-th on. It takes the last of each domain, which is the
// last to be replaced, and a healthy one where there is any.
func templates(members []unit, skip, n int) []string {
	best := map[string]unit{}
	var domains []string
	for _, u := range members {
		b, ok := best[u.domain]
		if !ok {
			domains = append(domains, u.domain)
		}
		if !ok || (u.healthy && !b.healthy) || (u.healthy == b.healthy && u.key > b.key) {
			best[u.domain] = u
		}
	}
	slices.Sort(domains)
	var keys []string
	for i := range max(n, 0) {
		keys = append(keys, best[domains[(skip+i)%len(domains)]].key)
	}
	return keys
}
