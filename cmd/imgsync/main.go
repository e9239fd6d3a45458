// Command imgsync takes a golden VM image to every Azure VM that should run it.
package main

import (
	"context"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/imgsync/imgsync/internal/ui"
)

func main() {
	// Most of a copy's heap is buffers and block hashes. They hold no pointers, so
	// collecting often is cheap, and the default would let garbage grow as large as they are.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	ctx, stop := context.WithCancel(context.Background())
	a := newApp(os.Getenv, os.Stdin, outputStream{os.Stdout, stop}, outputStream{os.Stderr, stop})
	args := os.Args[1:]
	watchSignals(stop, func() {
		// A reader that has stopped reading must not keep the process.
		time.AfterFunc(time.Second, func() { os.Exit(exitInterrupted) })
		a.abandon(args)
		os.Exit(exitInterrupted)
	})
	os.Exit(a.run(ctx, args))
}

func newApp(env func(string) string, stdin io.Reader, stdout, stderr io.Writer) *app {
	return &app{env: env, stdin: stdin, stdout: stdout, stderr: stderr, ui: ui.New(stdin, stdout, stderr, env)}
}

// abandon has the last word while run is still at work.
func (a *app) abandon(args []string) {
	cmd, _, _ := newRootCommand(new(app)).Find(args) // The running tree is not safe to share.
	a.showFailure(cmd.Name(), asksForJSON(args), errAbandoned)
	a.ui.Close()
}

// run is the whole program, and returns its exit code. Ending ctx stops it
// gently: machines in flight are finished first.
func (a *app) run(ctx context.Context, args []string) int {
	defer a.ui.Close()
	root := newRootCommand(a)
	root.SetArgs(append([]string{}, args...)) // Cobra takes nil to mean os.Args.
	cmd, err := root.ExecuteContextC(ctx)
	interrupted := ctx.Err() != nil
	if err != nil && !isReported(err) {
		if interrupted {
			err = errInterrupted
		}
		a.showFailure(cmd.Name(), asksForJSON(args), err)
		a.reportFailure(err)
	}
	code := exitCode(err, interrupted)
	if code == exitUnfinished && a.unfinishedOK {
		return exitDone
	}
	return code
}
