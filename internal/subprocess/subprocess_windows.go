package subprocess

import (
	"os/exec"
	"syscall"
)

// Isolate gives a command its own process group, so that the console's Ctrl-C spares it.
func Isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// Kill ends an isolated command that was started. Windows cannot end a process group, so its children go on.
func Kill(cmd *exec.Cmd) error { return cmd.Process.Kill() }
