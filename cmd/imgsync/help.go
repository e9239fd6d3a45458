package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// sections is the root help, in its order.
var sections = []struct{ title, commands string }{
	{"Start", "demo init doctor validate"},
	{"Bring Azure to the manifest", "plan sync replicate rollout"},
	{"Release a version", "publish promote rollback revoke"},
	{"Look", "status history verify export"},
	{"Operate", "pause resume unlock abandon gc"},
	{"Other", "sandbox schema completion version"},
}

// idleFlags are the common flags that do nothing for a command. It accepts them,
// so that a script can pass the same to all, but its help leaves them out.
var idleFlags = map[string]string{
	"file":          "demo sandbox schema completion version man",
	"output":        "schema completion man",
	"poll-interval": "demo sandbox schema completion version man validate",
	"verbose":       "sandbox schema completion version man validate init",
	"yes":           "demo sandbox schema completion version man validate init doctor plan status history verify export pause resume unlock",
}

// addHelp shapes the help and the errors of usage, once all commands are there.
func (a *app) addHelp(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		for name, commands := range idleFlags {
			if slices.Contains(strings.Fields(commands), cmd.Name()) && cmd.Flags().Lookup(name) == nil {
				hidden := *root.PersistentFlags().Lookup(name)
				hidden.Hidden = true
				cmd.Flags().AddFlag(&hidden)
			}
		}
		if cmd.Args != nil && cmd.Use == cmd.Name() {
			cmd.Args = noArguments
		}
	}
	root.Version, root.SuggestionsMinimumDistance = buildVersion(), 2
	root.Args, root.RunE = unknownCommand, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if words := cmd.Flags().Args(); cmd == root && len(words) > 0 {
			return unknownCommand(root, words)
		}
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		if err := a.ui.Result(helpPage(cmd)); err != nil {
			a.ui.Error(err)
		}
	})
}

func unknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean `imgsync %s`?", args[0], strings.Join(near, "` or `imgsync "))
	}
	return fmt.Errorf("unknown command %q; `imgsync --help` lists them", args[0])
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	hint := fmt.Sprintf("see `%s --help`", cmd.CommandPath())
	if strings.HasSuffix(args[0], ".yaml") || strings.HasSuffix(args[0], ".yml") {
		hint = "name a manifest with -f"
	} else if cmd.Flags().Lookup("target") != nil {
		hint = "narrow it with --target, --channel or --fleet"
	}
	return fmt.Errorf("%s takes no argument such as %q; %s", cmd.Name(), args[0], hint)
}
