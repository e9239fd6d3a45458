package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/imgsync/imgsync/internal/group"
	"github.com/imgsync/imgsync/internal/ui"
	"github.com/imgsync/imgsync/pipeline"
	"github.com/imgsync/imgsync/rollout"
)

func newAbandonCommand(a *app) *cobra.Command {
	var what pipeline.Abandonment
	cmd := &cobra.Command{
		Use:   "abandon",
		Short: "Give up a fleet's unfinished rollout, or one machine of it",
		Long: `Give up the open journal of a fleet, also of one that has left the manifest.
Stand-ins are removed and a scale set gets its settings back. Members stay as
they are, so one that is missing is not made again. It shows all that and asks.`,
		Example: "  imgsync abandon --fleet prod/web\n  imgsync abandon --fleet prod/web --machine web-3 -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			m, options, err := a.connect(pipeline.Sync)
			if err != nil {
				return err
			}
			defer options.Session.Close()
			approve := func(plan *pipeline.Abandoned) error { return a.approveAbandon(cmd.Context(), plan) }
			done, err := pipeline.Abandon(cmd.Context(), m, options, what, approve)
			if err != nil {
				return err
			}
			return a.showResult(done, &done.Result, a.abandonedPage(done))
		},
	}
	cmd.Flags().StringVar(&what.Fleet, "fleet", "", "the fleet, as `TARGET/NAME`")
	cmd.Flags().StringVar(&what.Machine, "machine", "", "give up only the machine of this `NAME`")
	return cmd
}

// approveAbandon shows the models of missing VMs before anything is changed, since the journal is their only copy.
func (a *app) approveAbandon(ctx context.Context, plan *pipeline.Abandoned) error {
	page := new(ui.Page)
	for _, record := range plan.Records {
		addAbandonment(page, plan.Fleet, record)
	}
	if !a.yes && a.ui.CanAsk() {
		if !a.ui.Confirm(ctx, page, "Give this up for good?") {
			return errors.New("not confirmed. Nothing was changed")
		}
		return nil
	}
	a.ui.Log(page)
	if !a.yes {
		return errors.New("this would give that up for good, and there is no terminal to ask on: add --yes. Nothing was changed")
	}
	return nil
}

func addAbandonment(page *ui.Page, fleet string, record *rollout.Abandonment) {
	page.Line("Fleet %s in resource group %s, on record in storage account %s:", fleet, record.ResourceGroup, record.Account)
	if record.Image != "" {
		page.Line("- Its rollout to %s is unfinished.", imageLabel(record.Image, record.Version))
	}
	for _, m := range record.Machines {
		if !m.Missing {
			page.Line("- %s is in mid-change and stays as it is, so check that it runs.", m.Name)
			continue
		}
		page.Line("- %s is missing, and will not be made again.", m.Name)
		if m.Model != nil {
			page.Line("  Its disks and NICs stay: %s. Its model was:", strings.Join(slices.Concat(m.Disks, m.NICs), ", "))
			page.Code("  %s", m.Model)
		}
	}
	if len(record.StandIns) > 0 {
		page.Line("- These stand-ins are removed: %s.", strings.Join(record.StandIns, ", "))
	}
	if s := record.Settings; s != nil {
		page.Line("- Scale set %s gets back %s.", record.ScaleSet, describeSettings(s))
	}
	if record.Paused != "" {
		page.Line("- Its pause (%s) is lifted.", record.Paused)
	}
	for _, hold := range record.Holds {
		page.Line("- Its hold on %s (%s) is lifted.", imageLabel(hold.Image, hold.Version), hold.Reason)
	}
	page.Gap()
}

func describeSettings(s *rollout.SetSettings) string {
	var parts []string
	if s.Capacity != nil {
		parts = append(parts, fmt.Sprintf("its capacity of %d, unless someone has grown it", *s.Capacity))
	}
	for _, setting := range s.Autoscale {
		parts = append(parts, "the autoscale setting "+setting.Name())
	}
	parts = append(parts, s.Switches...)
	if s.UpgradeMode != "" {
		parts = append(parts, "the upgrade mode "+s.UpgradeMode+", in which Azure moves every instance to the set's model by itself")
	}
	return cmp.Or(strings.Join(parts, "; "), "nothing, since it has its settings")
}

func (a *app) abandonedPage(done *pipeline.Abandoned) *ui.Page {
	var page ui.Page
	switch place := group.Place(done.Target, done.Fleet); {
	case len(done.Records) == 0:
		page.Line("Fleet %s has nothing to give up.", place)
	case done.OK:
		page.Line("Gave that up for fleet %s.", place)
	}
	a.addErrors(&page, &done.Result)
	return &page
}
