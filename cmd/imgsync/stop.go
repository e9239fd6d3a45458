package main

import (
	"os"
	"os/signal"
	"syscall"
)

// watchSignals calls stop when the run is to end gently, and abandon at the second Ctrl-C or SIGTERM.
//
// A hangup never counts as that second signal. A closing terminal and its shell each send one, and nobody is
// asking for haste.
func watchSignals(stop, abandon func()) {
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupts
		stop()
		<-interrupts
		abandon()
	}()

	// Under nohup, the hangup is ignored from the start, and asking for it would undo that.
	if !signal.Ignored(syscall.SIGHUP) {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		go func() {
			<-hangups
			stop()
		}()
	}

	// Asking for SIGPIPE turns it from the end of the process into an error of the write, which outputStream handles.
	// The signal itself tells nothing, since a dropped connection raises it too. Ignoring it would be inherited by hooks.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
}

// outputStream is stdout or stderr. Once its reader has gone, it stops the run and drops what is written.
type outputStream struct {
	file *os.File
	stop func()
}

func (s outputStream) Write(p []byte) (int, error) {
	n, err := s.file.Write(p)
	if isClosedPipe(err) {
		s.stop()
		return len(p), nil
	}
	return n, err
}

// Fd lets the renderer find out whether the stream is a terminal.
func (s outputStream) Fd() uintptr { return s.file.Fd() }
