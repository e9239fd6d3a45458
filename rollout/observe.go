package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// ObserveOptions says how closely to look.
type ObserveOptions struct {
	// Health probes every machine, even where there is no work.
	Health bool
	// RunCommands lets those probes use Run Command, which Azure counts as a write.
	// Without it, a machine that passes its other checks is Unchecked.
	RunCommands bool
	// Preflight finds, where there is work, everything that would forbid it.
	Preflight bool
	// AcceptSick does not hold sickness against the fleet, as in RunOptions.
	AcceptSick bool
}

// Observe compares a fleet with its goal. It only reads, and needs no secret.
func Observe(ctx context.Context, f Fleet, goal Goal, o ObserveOptions) (*Report, error) {
	b := newBook()
	info, err := f.store().Read(ctx, f.recordName(), &b.record)
	if err != nil {
		return nil, err
	}
	d := newDriver(&f, b, goal.Image)
	machines, err := d.survey(ctx)
	if err != nil {
		return nil, err
	}
	j, open := b.journal()
	report := &Report{Unfinished: open, Locked: info.Locked, Machines: members(machines, j, goal, nil)}
	report.Unsettled, report.Replaced = j.Failure != "", b.record.replacedDisks()
	for _, e := range j.Machines {
		report.Unsettled = report.Unsettled || e.Open || e.StandIn
	}
	if h, held := b.record.holdOn(goal.Image); held {
		report.Failure = h.Reason
	}
	if set, ok := d.(*setDriver); ok {
		set.annotate(report, goal, machines)
	} else if len(report.Machines) == 0 && !open && !f.Select.AllowEmpty {
		report.Problems = append(report.Problems, f.matchesNothing())
	}
	report.warnOfNoWayBack(b.ruleOutRevoked(goal, goal.Image, d, machines))
	if report.HasWork() {
		if report.Paused, err = f.pauseReason(ctx); err != nil {
			return nil, err
		}
	}
	preflight := o.Preflight && (report.Outdated() > 0 || report.StaleModel) && report.Failure == ""
	if !o.Health && !preflight {
		return report, nil
	}
	if machines, err = d.look(ctx); err != nil {
		return nil, err
	}
	verdicts := newProber(&f, goal.Image, o.RunCommands).probeAll(ctx, machines, nil)
	report.Machines = members(machines, j, goal, verdicts)
	if preflight {
		if err := checkFleet(ctx, &f, d, goal, j, machines, verdicts, report, o.AcceptSick); err != nil {
			return nil, err
		}
	}
	if open {
		// Nothing may keep a run from restoring the machines that the journal shows missing.
		report.Warnings, report.Problems = append(report.Warnings, report.Problems...), nil
	}
	return report, nil
}

// members lists a fleet's machines, with those that a rollout has deleted and not yet made again.
func members(machines []machine, j journal, goal Goal, verdicts map[string]verdict) []Machine {
	var list []Machine
	seen, blind := map[string]bool{}, allUnreachable(verdicts)
	for _, m := range machines {
		if seen[m.id.Key()] = true; !m.standIn {
			v, probed := verdicts[m.id.Key()]
			unchecked := v.unknown || (blind && v.unreachable)
			list = append(list, Machine{ID: m.id, Name: m.name, Version: goal.VersionOf(m.origin),
				Outdated: goal.outdates(m), Changing: j.Machines[m.id.Key()].Open,
				Healthy: v.healthy && !unchecked, Sick: probed && !v.healthy && !v.off && !unchecked, Unchecked: unchecked})
		}
	}
	for key, e := range j.Machines {
		if e.Open && !e.StandIn && !seen[key] && e.Instance.VMID == "" {
			list = append(list, Machine{ID: e.ID, Name: e.ID.Name(), Outdated: true, Changing: true, Missing: true})
		}
	}
	slices.SortFunc(list, func(a, b Machine) int { return cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return list
}

func (f *Fleet) matchesNothing() string {
	return fmt.Sprintf("the selector matches no VM in resource group %s; correct `select`, or add `allowEmpty: true` for a new fleet", f.Group.GroupName())
}
