package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/imgsync/imgsync/internal/group"
	"github.com/imgsync/imgsync/internal/ui"
	"github.com/imgsync/imgsync/pipeline"
)

func newHistoryCommand(a *app) *cobra.Command {
	var q pipeline.HistoryQuery
	cmd := &cobra.Command{
		Use:   "history [IMAGE [VERSION]]",
		Short: "Show who did what, when and why",
		Long: `Show the promotions, waivers, pins, rollouts, failures, holds, rollbacks and
revocations that the targets have on record, oldest first. Like events of
several targets share a line. It only reads.`,
		Example: "  imgsync history\n  imgsync history web --channel prod --since 72h --kind failed -o json",
		Args:    takes(0, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			args = append(args, "", "")
			q.Image, q.Version = args[0], args[1]
			m, options, err := a.connect(pipeline.Sync)
			if err != nil {
				return err
			}
			defer options.Session.Close()
			h, err := pipeline.ReadHistory(cmd.Context(), m, options, q)
			if err != nil {
				return err
			}
			return a.show(h, a.historyPage(h), statusExit(&pipeline.Status{Targets: h.Targets, Problems: h.Problems}))
		},
	}
	cmd.Flags().StringArrayVar(&q.Kinds, "kind", nil, "only events of this `KIND`, such as failed or waived; may be repeated")
	cmd.Flags().Var((*durationFlag)(&q.Since), "since", "only what happened within this long, such as 72h, 7d or 2w")
	cmd.Flags().IntVar(&q.Limit, "limit", 0, "only the newest `N` events")
	cmd.Flags().BoolVar(&q.Timelines, "timelines", false, "add the course of each fleet's newest rollouts to the JSON")
	return a.withFilters(cmd)
}

func (a *app) historyPage(h *pipeline.History) *ui.Page {
	rows := [][]string{{"TIME (UTC)", "EVENT", "IMAGE", "CHANNEL", "WHERE", "BY", "WHY"}}
	for _, e := range h.Events {
		first := e.Places[0]
		where := group.Place(first.Target, first.Fleet)
		if n := len(e.Places); n > 1 && first.Fleet == "" {
			where = ui.Count(n, "target")
		} else if n > 1 {
			where = ui.Count(n, "fleet")
		}
		rows = append(rows, []string{e.Time.UTC().Format(time.DateTime), string(e.Kind), imageLabel(e.Image, e.Version), e.Channel, where, cmp.Or(e.By, "-"), e.Reason})
	}
	var page ui.Page
	if len(h.Events) > 0 {
		page.Table(rows)
	} else {
		page.Line("Nothing is on record.")
	}
	a.addFindings(&page, "problem", h.Problems)
	return &page
}
