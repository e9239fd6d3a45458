package audit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/imgsync/imgsync/internal/sandbox/record"
)

// Capacity fails if imgsync took the healthy machines below the size − MaxUnavailable, or
// the machines above the size + MaxSurge. The size is the one that the fleet's owner wanted
// at that moment. A machine that someone else has just made or restarted counts as healthy
// for the time of grace, since a step that was decided before may go ahead.
func (f Fleet) Capacity(entries []record.Entry, grace time.Duration) error {
	var findings []string
	downByOthers := map[string]time.Time{} // by vmId
	f.follow(entries, func(c *census, now change) {
		m := now.Machine
		wasUp := now.was == nil || now.was.Healthy
		if m.Healthy || c.machines[m.VMID] == nil {
			delete(downByOthers, m.VMID)
		} else if wasUp && !isImgsync(m.By) {
			downByOthers[m.VMID] = now.Time
		}
		ceiling, floor := c.size()+f.MaxSurge, c.size()-f.MaxUnavailable
		if now.boots() && now.was == nil && len(c.machines) > ceiling {
			findings = append(findings, fmt.Sprintf("#%d: creating %s made %d machines; at most %d are allowed",
				now.Seq, m.Name, len(c.machines), ceiling))
		}
		if !now.takesDown() || interim(entries[:now.index], entries[now.index+1:], m) {
			return
		}
		healthy := fleet{machines: c.machines}.healthy()
		if healthy+unnoticed(downByOthers, now.Time, grace) < floor {
			findings = append(findings, fmt.Sprintf("#%d: taking %s down left %d healthy; at least %d must be",
				now.Seq, m.Name, healthy, floor))
		}
	})
	return broken("Capacity", findings)
}

// NoneMissing judges a run that reported success. It fails if a machine that imgsync deleted was
// missing when the run ended. One that another run deleted meanwhile is that run's business.
func (f Fleet) NoneMissing(entries []record.Entry, agent string, run Span) error {
	var findings []string
	c := f.follow(entries[:run.To], func(*census, change) {})
	for _, id := range slices.Sorted(maps.Keys(c.owed)) {
		e := c.owed[id]
		if !run.has(e) || e.Machine.By == agent {
			findings = append(findings, fmt.Sprintf("%s succeeded, and nothing has taken the place of %s, deleted at #%d",
				agent, e.Machine.Name, e.Seq))
		}
	}
	return broken("A missing machine is not done", findings)
}

// LeftAlone fails if imgsync took down more members during a pause than may have been in flight
// when it began. A member that it started during the pause is one of those, so it counts no further.
func (f Fleet) LeftAlone(entries []record.Entry, pause Span, inFlight int) error {
	var names []string
	started := map[string]bool{} // by vmId
	f.follow(entries, func(_ *census, now change) {
		m := now.Machine
		if !pause.has(now.Entry) || IsStandIn(m) {
			return
		}
		if now.boots() {
			started[m.VMID] = true
		} else if now.takesDown() && !started[m.VMID] {
			names = append(names, m.Name)
		}
	})
	return atMost("A pause stops a rollout", "taken down", names, inFlight)
}

// KeptOff fails if imgsync put more machines on a version during its hold
// than may have been in flight when that began.
func (f Fleet) KeptOff(entries []record.Entry, version string, hold Span, inFlight int) error {
	var names []string
	f.follow(entries, func(_ *census, now change) {
		if hold.has(now.Entry) && now.boots() && strings.HasSuffix(now.Machine.Image, "/"+version) {
			names = append(names, now.Machine.Name)
		}
	})
	return atMost("A held version is not tried again", "put on "+version, names, inFlight)
}

func atMost(promise, what string, names []string, inFlight int) error {
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) <= inFlight {
		return nil
	}
	return broken(promise, []string{fmt.Sprintf("%s: %s; at most %d were in flight", what, strings.Join(names, ", "), inFlight)})
}
