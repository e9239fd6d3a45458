package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/imgsync/imgsync/internal/packer"
	"github.com/imgsync/imgsync/manifests"
	"github.com/imgsync/imgsync/pipeline"
)

func newPublishCommand(a *app) *cobra.Command {
	var (
		build pipeline.Build
		from  packerFlags
		flags editFlags
	)
	cmd := &cobra.Command{
		Use:   "publish IMAGE VERSION",
		Short: "Add a build to the manifest as a new version",
		Long: `Add a version to the manifest, with the digest of its content. If the manifest
has a store, the bytes go there first. With --channel, also pin the version there
and sync that channel. The same content twice changes nothing; other content
under a version that is taken is refused.`,
		Example: `  imgsync publish web 1.5.0 --source output/web.vhd
  imgsync publish web 1.5.0 --packer-manifest manifest.json --channel dev`,
	}
	f := cmd.Flags()
	f.StringVar(&build.Source, "source", "", "the disk: a `file`, a URL, or the id of a disk, snapshot, image or gallery version")
	f.StringVar(&from.manifest, "packer-manifest", "", "take the disk from the `file` of Packer's manifest post-processor")
	f.StringVar(&from.log, "packer-log", "", "take the disk from a `file` of Packer's output, plain or -machine-readable; - is stdin")
	f.StringVar(&from.build, "build", "", "the `name` of the build, where Packer's last run has several")
	f.StringVar(&build.Channel, "channel", "", "pin the version in channel `NAME`, and sync it")
	f.StringVar(&build.SASEnv, "sas-env", "", "the variable `NAME` that holds a private blob's SAS")
	f.StringVar(&build.Format, "format", "", "`raw` takes the source as a raw disk")
	f.StringVar(&build.SHA256, "sha256", "", "the `checksum` that the file must have")
	flags.addTo(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if len(args) != 2 {
			return errors.New("name the image and its new version: imgsync publish web 1.5.0 --source web.vhd")
		}
		build.Image = args[0]
		if build.Version, err = manifests.ParseVersion(args[1]); err != nil {
			return fmt.Errorf("%.40q is not a version: %w", args[1], err)
		}
		if f.Changed("channel") && build.Channel == "" {
			return errors.New("--channel is empty: name a channel, or leave the flag out")
		}
		if build.Source, err = from.source(build.Source, a.stdin); err != nil {
			return err
		}
		flags.noSync = flags.noSync || build.Channel == ""
		build.Sync = !flags.noSync
		options := a.options(pipeline.Sync)
		if options.Session, err = a.session(); err != nil {
			return err
		}
		defer options.Session.Close()
		p, err := pipeline.Publish(cmd.Context(), a.file, build, options)
		if err != nil {
			return err
		}
		return a.finishEdit(cmd.Context(), publishEdit(p, build), flags, p.Options)
	}
	return cmd
}

func publishEdit(p *pipeline.Publication, r pipeline.Build) edit {
	e := edit{file: p, unchanged: !p.Changed(), moved: p.Bytes}
	say := func(format string, args ...any) {
		e.summary = append(e.summary, fmt.Sprintf("%s %s ", r.Image, r.Version)+fmt.Sprintf(format, args...))
	}
	if p.Added {
		say("is %s, with the content %.18s.", nearby(p.Entry.Source.String()), p.Entry.Digest)
	} else {
		say("is already published with this content, %.18s.", p.Entry.Digest)
	}
	if p.Pinned {
		say("becomes the pin of channel %s.", r.Channel)
	}
	if r.Channel != "" && !hasTargets(p, r.Channel) {
		say("reaches no machine yet, since channel %s has no targets.", r.Channel)
	} else if r.Channel != "" {
		e.next = fmt.Sprintf("Roll it out with `imgsync sync --channel %s`.", r.Channel)
	} else if p.Added {
		e.next = fmt.Sprintf("Pin it with `imgsync promote %s %s --to CHANNEL`.", r.Image, r.Version)
	}
	return e
}

func hasTargets(p *pipeline.Publication, channel string) bool {
	m, err := p.Manifest()
	return err != nil || slices.ContainsFunc(m.Targets, func(t *manifests.Target) bool { return t.Channel == channel })
}

// nearby spells a file below the working folder as the user would.
func nearby(source string) string {
	here, _ := os.Getwd()
	if path, err := filepath.Rel(here, source); err == nil && filepath.IsLocal(path) {
		return path
	}
	return source
}

type packerFlags struct{ manifest, log, build string }

// source returns the one source that the flags name, given being that of --source.
func (f packerFlags) source(given string, stdin io.Reader) (string, error) {
	path, read := f.manifest, packer.ReadManifest
	if f.log != "" {
		path, read = f.log, packer.ReadLog
	}
	switch {
	case (given == "") == (path == "") || f.manifest != "" && f.log != "":
		return "", errors.New("give exactly one of --source, --packer-manifest and --packer-log")
	case given != "" && f.build != "":
		return "", errors.New("--build picks one of Packer's builds, so it does not go with --source: remove it")
	case given != "":
		return given, nil
	case path != "-":
		file, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("cannot read Packer's output: %w", err)
		}
		defer file.Close()
		stdin = file
	}
	run, err := read(stdin)
	if err == nil {
		given, err = run.Source(f.build, filepath.Dir(path))
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return given, nil
}
