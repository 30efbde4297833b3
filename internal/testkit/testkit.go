// Package testkit ends a test that has failed or that this machine cannot run. It records skips for test/run.
// It imports nothing of the project, so that any package's tests can use it.
package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Need returns the path of a program, and calls Missing without it.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program)
	}
	return path
}

// Missing is Skip for something that CI provides. In CI it fails the test.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("the test needs %s; .ci/run must provide it", what)
	}
	Skip(t, what)
}

// Skip skips a test for want of what: a noun, which a colon and details may follow.
func Skip(t testing.TB, what string) {
	t.Helper()
	// Reading the variable also keeps go test from reusing this result in another run.
	if log, err := os.OpenFile(os.Getenv("EVENKEEL_TEST_SKIPS"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		defer log.Close()
		packageDir, _ := os.Getwd()
		noun, _, _ := strings.Cut(what, ":")
		fmt.Fprintf(log, "%s\t%s\n", packageDir, noun)
	}
	t.Skip("the test needs " + what)
}
