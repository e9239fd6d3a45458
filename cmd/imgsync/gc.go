package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/imgsync/imgsync/internal/group"
	"github.com/imgsync/imgsync/internal/ui"
	"github.com/imgsync/imgsync/manifests"
	"github.com/imgsync/imgsync/pipeline"
)

func newGCCommand(a *app) *cobra.Command {
	var gc pipeline.GCOptions
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Delete old versions, partial copies and replaced OS disks",
		Long: `Delete the old replicas, gallery versions, managed images, partial copies and
replaced OS disks that imgsync made, and the temporary exports of killed runs.
Whatever is pinned, needed for a rollback, locked, or in use anywhere in the
subscription stays. It shows its plan and asks.`,
		Example: "  imgsync gc --dry-run\n  imgsync gc --keep 2 --disk-age 3d --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			m, options, err := a.connect(pipeline.Sync)
			if err != nil {
				return err
			}
			defer options.Session.Close()
			c, err := pipeline.GC(cmd.Context(), m, options, gc, func(plan *pipeline.Collected) error { return a.approveGC(cmd.Context(), plan) })
			if err != nil {
				return err
			}
			return a.showResult(c, &c.Result, a.gcPage(c))
		},
	}
	flags := cmd.Flags()
	flags.Func("keep", "keep the newest `N` versions of each image (default retention.versions, or 3)", func(text string) (err error) {
		if gc.Keep, err = strconv.Atoi(text); err != nil || gc.Keep < 1 {
			return errors.New("give a whole number from 1")
		}
		return nil
	})
	flags.Func("disk-age", "keep a replaced OS disk for this `time`; 0 keeps none (default retention.osDisks, or 7d)", func(text string) (err error) {
		gc.DiskAge = new(time.Duration)
		if text != "0" && text != "0s" && text != "0d" {
			*gc.DiskAge, err = manifests.ParseDuration(text)
		}
		return err
	})
	flags.BoolVar(&gc.DryRun, "dry-run", false, "show what would go and why the rest stays, and delete nothing")
	return a.withFilters(cmd)
}

func (a *app) approveGC(ctx context.Context, plan *pipeline.Collected) error {
	page := new(ui.Page)
	a.addVerdicts(page, plan)
	page.Line("Plan: delete %s.", countItems(plan.Planned))
	if !a.yes && a.ui.CanAsk() {
		if !a.ui.Confirm(ctx, page, "Delete these for good?") {
			return errors.New("not confirmed. Nothing was changed")
		}
		return nil
	}
	if a.ui.Log(page); !a.yes {
		return errors.New("this would delete images or disks, and there is no terminal to ask on: add --yes, or --dry-run. Nothing was changed")
	}
	return nil
}

// addVerdicts gives the disks of a fleet one row for each reason, and groups like rows.
func (a *app) addVerdicts(page *ui.Page, c *pipeline.Collected) {
	rows := [][]string{{"ACTION", "WHERE", "WHAT", "REASON"}}
	add := func(action string, items []pipeline.Item) {
		alike := group.By(items, func(i pipeline.Item) pipeline.Item {
			i.Resource = ""
			return i
		})
		for _, folded := range fold(a, page, alike, func(same []pipeline.Item) [4]any {
			i := same[0]
			return [4]any{i.Fleet == "", i.Image, i.Version, group.Gist(i.Reason, i.Target, i.Fleet)}
		}) {
			row := slices.Concat(folded...)
			what := imageLabel(row[0].Image, row[0].Version)
			if row[0].Fleet != "" {
				what = ui.Count(len(row), "disk")
			}
			rows = append(rows, []string{action, firstOf(row, func(i pipeline.Item) string { return group.Place(i.Target, i.Fleet) }), what,
				typical(row, func(i pipeline.Item) string { return i.Reason })})
		}
	}
	add("delete", c.Planned)
	add("keep", c.Kept)
	if len(rows) > 1 {
		page.Table(rows)
		page.Gap()
	}
}

func countItems(items []pipeline.Item) string {
	var versions, disks, exports int
	for _, i := range items {
		switch {
		case i.Temporary:
			exports++
		case i.Fleet != "":
			disks++
		default:
			versions++
		}
	}
	if exports == 0 {
		return ui.Count(versions, "version") + " and " + ui.Count(disks, "disk")
	}
	return ui.Count(versions, "version") + ", " + ui.Count(disks, "disk") + " and " + ui.Count(exports, "temporary export")
}

func (a *app) gcPage(c *pipeline.Collected) *ui.Page {
	var page ui.Page
	switch {
	case len(c.Planned) == 0:
		a.addVerdicts(&page, c)
		page.Line("Nothing to delete.")
	case c.DryRun:
		a.addVerdicts(&page, c)
		page.Line("Would delete %s.", countItems(c.Planned))
	default:
		page.Line("Deleted %s.", countItems(c.Deleted))
	}
	a.addErrors(&page, &c.Result)
	return &page
}
