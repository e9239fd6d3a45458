//go:build unix

package subprocess

import (
	"os/exec"
	"syscall"
)

// Isolate gives a command its own process group. The terminal's Ctrl-C and hangup then spare it,
// and the end of its context stops its children too.
func Isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return Kill(cmd) }
}

// Kill ends an isolated command that was started, and its children, even if the command itself has exited.
func Kill(cmd *exec.Cmd) error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
