package main

import (
	"github.com/spf13/cobra"

	"github.com/imgsync/imgsync/manifests"
	"github.com/imgsync/imgsync/pipeline"
)

func newPromoteCommand(a *app) *cobra.Command {
	var flags releaseFlags
	var p pipeline.Promotion
	cmd := &cobra.Command{
		Use:   "promote IMAGE [VERSION] --to CHANNEL",
		Short: "Check the gates, move a channel's pin, and sync that channel",
		Long: `Move a channel to a version, by default the one that its promoteFrom channel
pins. The version must not be revoked or held, and must have run healthy there
for the soak. It shows its plan and asks before it edits the manifest.`,
		Example: "  imgsync promote web --to prod\n  imgsync promote web 1.5.1 --to prod --force --reason 'fixes the outage'",
		Args:    takes(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if p.Image = args[0]; len(args) > 1 {
				p.Version = args[1]
			}
			p.NoSync = flags.noSync
			return a.release(cmd, flags, func(e *manifests.Editor, o pipeline.Options) (*pipeline.Decision, error) {
				return pipeline.Promote(cmd.Context(), e, o, p)
			}, func(*pipeline.Decision) edit { return edit{next: "The next `imgsync sync` rolls it out."} })
		},
	}
	cmd.Flags().StringVar(&p.Channel, "to", "", "the `CHANNEL` that gets the version")
	cmd.Flags().BoolVar(&p.Force, "force", false, "skip promoteFrom and soak, and write a waiver; needs --reason")
	cmd.Flags().StringVar(&flags.reason, "reason", "", "why, for the history and the waiver")
	cmd.Flags().BoolVar(&a.clearHold, "clear-hold", false, "try a version again that failed or was rolled back in this channel")
	flags.addTo(cmd)
	return cmd
}
