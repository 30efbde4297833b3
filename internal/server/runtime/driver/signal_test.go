package driver

import (
	"bufio"
	"os/exec"
	"syscall"
	"testing"
)

func TestIsDeafTo(t *testing.T) {
	shell := exec.Command("sh", "-c", "trap : USR1; echo set; read line")
	input, _ := shell.StdinPipe() // neither can fail before Start
	output, _ := shell.StdoutPipe()
	if err := shell.Start(); err != nil {
		t.Fatal(err)
	}
	_, _ = bufio.NewReader(output).ReadString('\n')
	handled, unhandled := isDeafTo(shell.Process.Pid, syscall.SIGUSR1), isDeafTo(shell.Process.Pid, syscall.SIGUSR2)
	input.Close()
	_ = shell.Wait() // read fails at the end of its input
	if gone := isDeafTo(shell.Process.Pid, syscall.SIGUSR2); handled || !unhandled || gone {
		t.Errorf("deaf with a handler: %t, without: %t, after its exit: %t", handled, unhandled, gone)
	}
}
