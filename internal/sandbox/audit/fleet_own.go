package audit

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/imgsync/imgsync/internal/sandbox/record"
)

// OnlyTheFleets fails if a run of imgsync wrote to a VM, scale set, NIC or disk that was not one of its
// fleets' at that moment, deleted a member's NIC or data disk, or made a member that it had not deleted.
// fleetsOf has each run's fleets, by its User-Agent.
//
// A machine stops being a fleet's when its owner deletes it or the selector no longer matches. If imgsync
// had begun on it by then, it may still finish or undo its changes, but may not delete it.
func OnlyTheFleets(entries []record.Entry, fleetsOf map[string][]Fleet) error {
	var findings []string
	titles := titles{}
	for _, e := range entries {
		if m := e.Machine; m != nil {
			if titles.revives(m, fleetsOf[m.By]) {
				findings = append(findings, fmt.Sprintf("#%d: %s made %s, which imgsync had not deleted", e.Seq, m.By, m.Name))
			}
			titles.noteMachine(m)
			continue
		}
		r := e.Request
		id := machinePart(r)
		if id == "" {
			continue
		}
		if titles[id] == nil && r.Method == http.MethodPut && !isImgsync(r.Agent) {
			titles[id] = &title{}
		}
		if isImgsync(r.Agent) && !titles.allow(r, id, fleetsOf[r.Agent]) {
			findings = append(findings, fmt.Sprintf("#%d: %s sent %s %s, which was not its fleet's",
				e.Seq, r.Agent, r.Method, r.Path[strings.LastIndex(r.Path, "/Microsoft.")+1:]))
		}
	}
	return broken("Only its own", findings)
}

// machinePart returns the id, in lower case, of the VM, scale set, NIC or disk that a request writes to, or "".
func machinePart(r *record.Request) string {
	if r.Service != record.ServiceARM || !r.Write {
		return ""
	}
	// These are "", subscriptions, ID, resourcegroups, NAME, providers, NAMESPACE, TYPE and NAME.
	const typeAt, length = 7, 9
	parts := strings.Split(strings.ToLower(r.Path), "/")
	types := []string{"virtualmachines", "virtualmachinescalesets", "networkinterfaces", "disks"}
	if len(parts) < length || !slices.Contains(types, parts[typeAt]) {
		return ""
	}
	return strings.Join(parts[:length], "/")
}

// titles says whose each VM, NIC and disk is, by its id in lower case.
type titles map[string]*title

// title is the machine that something is or was last part of. That is nil for a loose part that someone else made.
type title struct {
	machine *record.Machine
	// deletedByOwner is true if the delete was not imgsync's.
	deletedByOwner bool
	// made is true if imgsync made the machine, and begun if it has written to it as a member.
	made, begun bool
	// replaced marks an OS disk that the machine no longer has.
	replaced bool
}

func (t titles) noteMachine(m *record.Machine) {
	id := strings.ToLower(m.ID)
	now := t[id]
	if now == nil || now.machine == nil || now.machine.VMID != m.VMID {
		now = &title{machine: m, made: isImgsync(m.By)}
	}
	if !strings.EqualFold(now.machine.OSDisk, m.OSDisk) {
		// A replaced disk stays whose it was, whatever becomes of the machine.
		then := *now
		then.replaced = true
		t[strings.ToLower(then.machine.OSDisk)] = &then
	}
	if m.Deleting && !now.machine.Deleting {
		now.deletedByOwner = isNeighbour(m.By)
	}
	now.machine = m
	for _, part := range slices.Concat([]string{m.ID, m.OSDisk}, m.NICs, m.DataDisks) {
		t[strings.ToLower(part)] = now
	}
}

// revives reports that imgsync has made a member where it had deleted none.
func (t titles) revives(m *record.Machine, fleets []Fleet) bool {
	if !isImgsync(m.By) || IsStandIn(m) || m.ScaleSet != "" {
		return false
	}
	last := t[strings.ToLower(m.ID)]
	if last == nil || last.machine == nil {
		return true
	}
	return last.machine.VMID != m.VMID && !last.belongsTo(fleets)
}

func (t *title) belongsTo(fleets []Fleet) bool {
	return t.machine != nil && slices.ContainsFunc(fleets, func(f Fleet) bool {
		return f.selects(t.machine) && (!t.deletedByOwner || slices.Contains(f.Doubtful, t.machine.VMID))
	})
}

// allow reports whether a run with these fleets may send a request that writes to the resource with this id.
func (t titles) allow(r *record.Request, id string, fleets []Fleet) bool {
	if path.Base(path.Dir(id)) == "virtualmachinescalesets" {
		return slices.ContainsFunc(fleets, func(f Fleet) bool { return strings.EqualFold(f.ScaleSet, id) })
	}
	owner := t[id]
	if owner == nil {
		return true // It is new, or imgsync made it and no machine has had it.
	}
	deletes := r.Method == http.MethodDelete
	if !owner.belongsTo(fleets) {
		return owner.mayFinish(r)
	}
	owner.begun = true
	m := owner.machine
	replaceable := strings.EqualFold(id, m.ID) || strings.EqualFold(id, m.OSDisk) || IsStandIn(m) || m.ScaleSet != ""
	return replaceable || !deletes
}

// mayFinish reports whether a request only ends imgsync's work on a machine that has left the selector.
func (t *title) mayFinish(r *record.Request) bool {
	if t.deletedByOwner {
		return false
	}
	deletes := r.Method == http.MethodDelete
	if t.made {
		// An undo boots a VM once, and then deallocates it to swap that disk for the kept one.
		return !deletes || t.replaced
	}
	return t.begun && !deletes && !strings.EqualFold(path.Base(r.Path), "deallocate")
}
