package main

import (
	"cmp"
	"fmt"

	"github.com/imgsync/imgsync/internal/group"
	"github.com/imgsync/imgsync/internal/report"
	"github.com/imgsync/imgsync/internal/ui"
	"github.com/imgsync/imgsync/pipeline"
)

func (a *app) statusPage(s *pipeline.Status, allMachines bool) *ui.Page {
	page := new(ui.Page)
	for _, table := range [][][]string{a.replicaRows(page, s), a.fleetRows(page, s), a.machineRows(page, s, allMachines), a.revokedRows(page, s)} {
		if len(table) > 1 {
			page.Gap()
			page.Table(table)
		}
	}
	a.addFindings(page, "problem", s.Problems)
	if len(s.Replicas)+len(s.Fleets)+len(s.Problems) == 0 {
		page.Line("No selected target has a pinned image.")
	}
	return page
}

func (a *app) replicaRows(page *ui.Page, s *pipeline.Status) [][]string {
	type replica = pipeline.ReplicaStatus
	rows := [][]string{{"TARGET", "IMAGE", "REPLICA", "REGISTRATION"}}
	for _, row := range fold(a, page, s.Replicas, func(r replica) [5]string {
		return [5]string{r.Image, r.Version, string(r.State), r.Registration, group.Gist(r.Detail, r.Target)}
	}) {
		r := row[0]
		rows = append(rows, []string{firstOf(row, func(r replica) string { return r.Target }), imageLabel(r.Image, r.Version),
			string(r.State), r.Registration, typical(row, func(r replica) string { return r.Detail })})
	}
	return rows
}

// fleetRows keeps the fleets with an unhealthy or an unchecked machine apart from those without.
func (a *app) fleetRows(page *ui.Page, s *pipeline.Status) [][]string {
	type fleet = pipeline.FleetStatus
	rows := [][]string{{"FLEET", "IMAGE", "STATE", "CURRENT", "HEALTHY"}}
	for _, row := range fold(a, page, s.Fleets, func(f fleet) [6]any {
		c := takeCensus(f)
		return [6]any{f.Image, f.Want, f.State, c.healthy+c.unchecked == c.size, c.unchecked > 0, group.Gist(f.Detail, f.Target, f.Fleet)}
	}) {
		c := takeCensus(row...)
		rows = append(rows, []string{firstOf(row, func(f fleet) string { return group.Place(f.Target, f.Fleet) }), imageLabel(row[0].Image, row[0].Want), string(row[0].State),
			fmt.Sprintf("%d/%d", c.current, c.size), report.Health(c.healthy, c.unchecked, c.size), typical(row, func(f fleet) string { return f.Detail })})
	}
	return rows
}

// census counts machines.
type census struct{ size, current, healthy, unchecked int }

func takeCensus(fleets ...pipeline.FleetStatus) (c census) {
	for _, f := range fleets {
		c.size += len(f.Machines)
		c.current += f.Current()
		for _, m := range f.Machines {
			if m.Healthy {
				c.healthy++
			}
			if m.Unchecked {
				c.unchecked++
			}
		}
	}
	return c
}

func (a *app) machineRows(page *ui.Page, s *pipeline.Status, all bool) [][]string {
	type machine struct{ fleet, name, version, health string }
	var machines []machine
	for _, f := range s.Fleets {
		for _, m := range f.Machines {
			if all || !m.Healthy {
				machines = append(machines, machine{group.Place(f.Target, f.Fleet), m.Name, cmp.Or(f.Runs(m), "-"), report.Condition(f, m)})
			}
		}
	}
	rows := [][]string{{"FLEET", "MACHINE", "VERSION", "HEALTH"}}
	for _, row := range fold(a, page, machines, func(m machine) machine {
		if !all {
			m.fleet, m.name = "", ""
		}
		return m
	}) {
		rows = append(rows, []string{firstOf(row, func(m machine) string { return m.fleet }), andMore(row[0].name, len(row)-1), row[0].version, row[0].health})
	}
	return rows
}

func (a *app) revokedRows(page *ui.Page, s *pipeline.Status) [][]string {
	type machine = pipeline.RevokedMachine
	rows := [][]string{{"FLEET", "MACHINE", "STILL RUNS", "REVOKED FOR"}}
	for _, row := range fold(a, page, s.Revoked, func(m machine) [2]string { return [2]string{m.Image, m.Version} }) {
		rows = append(rows, []string{firstOf(row, func(m machine) string { return group.Place(m.Target, m.Fleet) }), andMore(row[0].Machine, len(row)-1),
			imageLabel(row[0].Image, row[0].Version), typical(row, func(m machine) string { return m.Reason })})
	}
	return rows
}
