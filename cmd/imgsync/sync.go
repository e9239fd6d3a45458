package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/imgsync/imgsync/pipeline"
)

func newSyncCommand(a *app) *cobra.Command {
	cmd := a.applying(pipeline.Sync, &cobra.Command{
		Use:   "sync",
		Short: "Copy, register and roll out whatever the manifest calls for",
		Long: `Bring every target to its channel's pins: copy, register, rebuild machines, then
tag and grow their disks. It shows its plan and asks before it replaces or
restarts a machine, or revokes a version. With nothing to do, it only reads.`,
		Example: "  imgsync sync\n  imgsync sync --channel dev --yes -o json\n  imgsync sync --plan reviewed.json\n" +
			"  imgsync sync --yes --every 15m --listen :9090",
	})
	var planPath string
	flags := cmd.Flags()
	flags.Func("every", "keep running, and start a run every `DURATION`; needs --yes", positiveDuration(&a.every))
	flags.StringVar(&a.listen, "listen", "", "with --every, serve /healthz and /metrics on `[HOST]:PORT`")
	flags.StringVar(&planPath, "plan", "", "run the plan in `FILE` without asking, and refuse any further destructive work")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		switch planned := flags.Changed("plan"); {
		case a.every == 0 && flags.Changed("listen"):
			return errors.New("--listen would end with its one run: add --every")
		case a.every > 0 && planned:
			return errors.New("a reviewed plan is for one run: drop --every or --plan")
		case a.every > 0 && (a.clearHold || a.allowDowngrade):
			return errors.New("--clear-hold and --allow-downgrade are decisions about one version, and --every would take them for all to come: use them in a single run")
		case a.every > 0 && !a.yes:
			return errors.New("--every replaces machines with nobody to ask: add --yes")
		case planned:
			// The review was the answer, and the run refuses whatever it did not cover.
			a.yes = true
			a.reviewed, err = pipeline.ReadPlan(planPath)
		}
		return err
	}
	return cmd
}
