package audit

import (
	"slices"
	"strings"

	"github.com/imgsync/imgsync/internal/sandbox/record"
)

// Fleet is machines that other people change while imgsync works. Its checks follow
// the members and the size through the record, and tell imgsync's requests from the
// others by their User-Agent. Everyone else must send one too.
type Fleet struct {
	// Group is the resource group's id. The members are the instances of ScaleSet,
	// given by its id, or without one the group's VMs that carry all of Tags.
	Group, ScaleSet string
	Tags            map[string]string

	MaxSurge, MaxUnavailable int

	// Abandoned has the marks at which an operator accepted the fleet as it then was.
	Abandoned []int64
	// Doubtful has the vmIds of members that their owner deleted when imgsync may have been
	// about to. Nobody can tell whose delete took effect, so imgsync may bring them back.
	Doubtful []string
}

// Span is the part of a record after the mark From, up to the mark To.
type Span struct{ From, To int64 }

func (s Span) has(e record.Entry) bool { return e.Seq > s.From && e.Seq <= s.To }

func isImgsync(agent string) bool { return strings.HasPrefix(agent, "imgsync") }

func isNeighbour(agent string) bool { return agent != "" && !isImgsync(agent) }

// selects reports whether a machine is a member or a stand-in, as it is now.
func (f Fleet) selects(m *record.Machine) bool {
	if f.ScaleSet != "" || m.ScaleSet != "" {
		return strings.EqualFold(m.ScaleSet, f.ScaleSet)
	}
	for name, value := range f.Tags {
		if m.Tags[name] != value {
			return false
		}
	}
	return within(m.ID, f.Group)
}

// Members returns those that exist at the end of the record, by name.
func (f Fleet) Members(entries []record.Entry) []*record.Machine {
	return slices.DeleteFunc(Machines(entries, f.Group), func(m *record.Machine) bool {
		return !f.selects(m) || IsStandIn(m)
	})
}

// census is a fleet at one point of the record.
type census struct {
	Fleet
	// machines has the members and stand-ins by vmId, with those that imgsync is deleting.
	machines map[string]*record.Machine
	// owed has the deletes that imgsync has yet to make good, by the id of the VM or the scale set.
	owed map[string]record.Entry
	// setSize is the size that its owner last gave a scale set.
	setSize int
}

// change is one entry about a fleet's machine. Was is nil for a machine that is new to the fleet.
type change struct {
	record.Entry
	index int
	was   *record.Machine
}

// follow calls visit after each change to the fleet, and returns the fleet at the end of the record.
func (f Fleet) follow(entries []record.Entry, visit func(*census, change)) *census {
	c := &census{Fleet: f, machines: map[string]*record.Machine{}, owed: map[string]record.Entry{}}
	for index, e := range entries {
		if m := e.Machine; m != nil {
			was := c.machines[m.VMID]
			if was != nil || f.selects(m) {
				c.apply(e, was)
				visit(c, change{e, index, was})
			}
		}
		if slices.Contains(f.Abandoned, e.Seq) {
			clear(c.owed)
			c.setSize = c.staying()
		}
	}
	return c
}

func (c *census) apply(e record.Entry, was *record.Machine) {
	m := e.Machine
	startsToGo := m.Deleting && was != nil && !was.Deleting
	goesByOwner := m.Deleting && (was == nil || startsToGo && !isImgsync(m.By))
	if m.Exists && c.selects(m) && !goesByOwner {
		c.machines[m.VMID] = m
	} else {
		delete(c.machines, m.VMID)
	}
	isNew := was == nil && m.Exists && !m.Deleting
	if c.ScaleSet == "" {
		id := strings.ToLower(m.ID)
		if isNew {
			delete(c.owed, id)
		} else if startsToGo && isImgsync(m.By) && !IsStandIn(m) {
			c.owed[id] = e
		}
		return
	}
	if isNeighbour(m.By) && (isNew || startsToGo) {
		c.setSize = c.staying()
	}
	if c.staying() >= c.setSize {
		clear(c.owed)
	} else if startsToGo && isImgsync(m.By) {
		c.owed[c.ScaleSet] = e
	}
}

// staying counts the members that exist and are not being deleted.
func (c *census) staying() int {
	n := 0
	for _, m := range c.machines {
		if !m.Deleting && !IsStandIn(m) {
			n++
		}
	}
	return n
}

// size is how many members the fleet's owner wants it to have.
func (c *census) size() int {
	if c.ScaleSet != "" {
		return c.setSize
	}
	return c.staying() + len(c.owed)
}

// takesDown reports a request by imgsync that ends a machine's service.
func (c change) takesDown() bool {
	return isImgsync(c.Machine.By) && c.was != nil && c.was.Healthy && !c.Machine.Healthy
}

// boots reports a request by imgsync that makes a machine, or gives it another image.
func (c change) boots() bool {
	m := c.Machine
	return isImgsync(m.By) && m.Exists && !m.Deleting && (c.was == nil || c.was.Image != m.Image)
}
