package packer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/imgsync/imgsync/internal/textfile"
)

const maxLine = 16 << 20

// No pattern is tied to the start of a line, where CI systems put a time or a step's name.
var (
	colour = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)
	record = regexp.MustCompile(`(?:^|[^\w,])\d{10},([^,]*),(ui|artifact),(.*)`)

	working  = regexp.MustCompile(`==> ([^\s:]+: |Wait completed|Some builds didn't)|: output will be in this color|Build '.*' finished|\bon \S+\.pkr\.(hcl|json) line \d`)
	errored  = regexp.MustCompile(`Build '(.*?)' errored`)
	finished = regexp.MustCompile(`==> Builds finished`)
	artifact = regexp.MustCompile(`--> (.+?):(?: (.*))?$`)

	output    = regexp.MustCompile(`(?:^|\s)(VHDOSDiskUri|OSDiskUri|ManagedImageId|ManagedImageSharedImageGalleryId): (\S+)$`)
	bareID    = regexp.MustCompile(`^(?:\S*\d:\d\d\S* )?(/subscriptions/\S+)$`)
	dataDisk  = regexp.MustCompile(`(?:^|\s)AdditionalDiskUri \(`)
	oneFile   = regexp.MustCompile(`^(?:Stored file|compressed artifacts in): (.+)`)
	manyFiles = regexp.MustCompile(`^Created artifact from files: (.+)`)

	unescape = strings.NewReplacer("%!(PACKER_COMMA)", ",", `\n`, "\n", `\r`, "")
)

// logReader keeps only the run that it is in.
type logReader struct {
	run Run
	// done means that the run has reached its list of artifacts, and current is the build being listed.
	done    bool
	current *build
	index   string // of the artifact being listed, under -machine-readable
}

// ReadLog returns the last run of a log, plain or -machine-readable. The log may hold other programs' lines too.
func ReadLog(r io.Reader) (Run, error) {
	var l logReader
	lines := bufio.NewScanner(textfile.NewReader(r))
	lines.Buffer(nil, maxLine)
	for lines.Scan() {
		// A log copied from a web page has no-break spaces.
		plain := strings.ReplaceAll(colour.ReplaceAllString(lines.Text(), ""), "\u00a0", " ")
		for line := range strings.SplitSeq(plain, "\r") {
			if m := record.FindStringSubmatch(line); m != nil {
				l.readRecord(m[1], m[2], strings.TrimSpace(m[3]))
			} else if line = strings.TrimSpace(line); !l.readProgress(line) {
				l.readArtifact(line)
			}
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("it has a line of more than %d MiB: check that it is Packer's log", maxLine>>20)
	case err != nil:
		return nil, err
	case l.run == nil:
		return nil, errors.New("it holds no run of `packer build`: save Packer's output whole, or for its manifest file use --packer-manifest")
	case !l.done:
		return nil, errors.New(`its last run never reached "Builds finished": see why in the log, and build again`)
	}
	return l.run, nil
}

// readProgress starts a new run at the first sign of work after a finished one.
func (l *logReader) readProgress(line string) bool {
	failure, ends := errored.FindStringSubmatch(line), finished.MatchString(line)
	if failure == nil && !ends && !working.MatchString(line) {
		return false
	}
	if l.run == nil || l.done {
		*l = logReader{run: Run{}}
	}
	if l.done = ends; failure != nil {
		l.run.build(failure[1]).failed = true
	}
	return true
}

func (l *logReader) readArtifact(line string) {
	m := artifact.FindStringSubmatch(line)
	switch {
	case !l.done:
		return
	case m == nil && l.current != nil:
		l.current.readOutput(line)
		return
	case m == nil:
		return
	}
	b, says := l.start(m[1]), m[2]
	if f := oneFile.FindStringSubmatch(says); f != nil {
		b.files = append(b.files, f[1:])
	} else if f := manyFiles.FindStringSubmatch(says); f != nil {
		// A name may hold a comma, so those already known are left out.
		for _, known := range slices.Concat(b.files...) {
			f[1] = strings.ReplaceAll(f[1], known, "")
		}
		b.files = append(b.files, slices.DeleteFunc(strings.Split(f[1], ", "), func(name string) bool { return name == "" }))
	} else if strings.HasPrefix(says, "VM files in directory") {
		b.noDisk = " (a plain log has only its folder; -machine-readable and the manifest post-processor list the files)"
	}
}

// start clears a failure of the same name, which is that of an earlier run that was cut short.
func (l *logReader) start(name string) *build {
	l.current = l.run.build(name)
	l.current.failed = false
	return l.current
}

func (l *logReader) readRecord(name, kind, data string) {
	first, rest, _ := strings.Cut(data, ",")
	if kind == "ui" {
		for line := range strings.SplitSeq(unescape.Replace(rest), "\n") {
			l.readProgress(line)
		}
		return
	}
	if !l.done { // The log was cut down to its artifacts.
		*l = logReader{run: Run{}, done: true}
	}
	if l.current != l.run.build(name) || l.index != first || len(l.current.files) == 0 {
		l.start(name)
		l.index, l.current.files = first, append(l.current.files, nil)
	}
	switch key, value, _ := strings.Cut(rest, ","); key {
	case "id":
		if value != "" {
			l.current.addID(unescape.Replace(value))
		}
	case "string":
		for line := range strings.SplitSeq(unescape.Replace(value), "\n") {
			l.current.readOutput(line)
		}
	case "file":
		// Packer does not escape a backslash, so \n in a path is Windows's.
		_, path, _ := strings.Cut(value, ",")
		files := &l.current.files[len(l.current.files)-1]
		*files = append(*files, strings.ReplaceAll(path, "%!(PACKER_COMMA)", ","))
	}
}

// readOutput takes a line of an Azure builder's artifact. It never takes OSDiskUriReadOnlySas, a secret.
func (b *build) readOutput(line string) {
	b.dataDisks = b.dataDisks || dataDisk.MatchString(line)
	if m := bareID.FindStringSubmatch(line); m != nil {
		b.remote = append(b.remote, m[1])
	}
	m := output.FindStringSubmatch(line)
	// After a managed image, OSDiskUri is the build machine's kept disk. A masked id may be a managed image's.
	afterImage := slices.ContainsFunc(b.remote, managedImage.MatchString) || slices.ContainsFunc(b.remote, isMasked)
	if m != nil && (m[1] != "OSDiskUri" || !afterImage) {
		b.remote = append(b.remote, m[2])
	}
}
