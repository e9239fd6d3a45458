package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/imgsync/imgsync/internal/ui"
	"github.com/imgsync/imgsync/pipeline"
)

const stopping = "Stopping once the machines in flight are back. Interrupt again to leave at once; the next run finishes the job."

// applying makes cmd one of the commands that observe, plan, ask and apply.
func (a *app) applying(scope pipeline.Scope, cmd *cobra.Command) *cobra.Command {
	parallel, grace := pipeline.DefaultParallel, pipeline.DefaultGrace
	cmd.Flags().Var((*durationFlag)(&grace), "grace", "wait this long for a target that is slower than the rest, then give it a plan of its own")
	if scope != pipeline.Replicate {
		cmd.Flags().IntVar(&parallel, "parallel", parallel, "roll at most `N` fleets at once")
		a.addRolloutFlags(cmd)
	}
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if parallel < 1 {
			return fmt.Errorf("--parallel %d would roll nothing: give 1 or more", parallel)
		}
		if grace <= 0 {
			return fmt.Errorf("--grace %s would wait for no target: give a duration above zero, such as 5s", grace)
		}
		if a.every > 0 {
			options := a.options(scope)
			options.Parallel, options.Grace = parallel, grace
			return a.keepSyncing(cmd.Context(), options)
		}
		return a.apply(cmd.Context(), scope, parallel, grace)
	}
	return a.withFilters(cmd)
}

func (a *app) apply(ctx context.Context, scope pipeline.Scope, parallel int, grace time.Duration) error {
	m, options, err := a.connect(scope)
	if err != nil {
		return err
	}
	defer options.Session.Close()
	options.Parallel, options.Grace, options.Repair = parallel, grace, a.repair

	defer context.AfterFunc(ctx, func() {
		a.ui.Note(stopping)
	})()
	idle := true
	result, err := pipeline.Run(ctx, m, options, func(plan *pipeline.Plan, first bool) error {
		idle = idle && len(plan.Actions) == 0
		err := a.approve(ctx, plan, first)
		if err != nil && first {
			return fmt.Errorf("%w. Nothing was changed", err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return a.showResult(result, result, a.resultPage(result, idle))
}

// approve shows a plan, and asks about it if it does what cannot be taken back.
func (a *app) approve(ctx context.Context, plan *pipeline.Plan, first bool) error {
	page := new(ui.Page)
	if len(plan.Actions)+len(plan.Warnings)+len(plan.Waiting) > 0 {
		if !first {
			page.Line("A further plan, for what was slow to answer:")
		}
		a.addPlan(page, plan)
	}
	needed := plan.Destructive() && !a.yes
	if needed && a.ui.CanAsk() {
		const question = "Carry out this plan, which replaces, restarts or deletes something, or revokes a version for good?"
		if !a.ui.Confirm(ctx, page, question) {
			return errors.New("not confirmed")
		}
		return nil
	}
	if a.ui.Log(page); needed {
		return errors.New("this would replace or restart machines, delete something or revoke a version for good, " +
			"and there is no terminal to ask on: add --yes")
	}
	return nil
}

// showResult ends a command whose value holds a result for each target.
func (a *app) showResult(value any, r *pipeline.Result, page *ui.Page) error {
	if a.output != textOutput {
		a.ui.Log(a.errorsPage(r))
	}
	return a.show(value, page, resultExit(r))
}
