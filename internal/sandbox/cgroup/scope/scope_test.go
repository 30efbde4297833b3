package scope

import (
	"bufio"
	"errors"
	"os/exec"
	"strings"
	"testing"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"

	"github.com/evenkeel-project/evenkeel/internal/testkit"
)

type scopeRequest struct{ manager, slice string }

// fakeSystemd starts the scope of process 7, and fails any other.
type fakeSystemd struct {
	name     string
	bus      *dbus.Conn
	requests chan<- scopeRequest
}

func (s fakeSystemd) StartTransientUnit(
	unit, _ string, properties []systemd.Property, _ []systemd.PropertyCollection,
) (dbus.ObjectPath, *dbus.Error) {
	const job = dbus.ObjectPath("/org/freedesktop/systemd1/job/1")
	request, result := scopeRequest{manager: s.name}, "failed"
	for _, property := range properties {
		if property.Name == "Slice" {
			request.slice = property.Value.Value().(string)
		} else if property.Name == "PIDs" && property.Value.String() == "@au [7]" {
			result = "done"
		}
	}
	s.requests <- request
	_ = s.bus.Emit("/org/freedesktop/systemd1", managerInterface+".JobRemoved", uint32(1), job, unit, result)
	return job, nil
}

const managerInterface = "org.freedesktop.systemd1.Manager"

// serve answers on a private bus, whose address it puts in an environment variable.
func (s fakeSystemd) serve(t *testing.T, variable string) {
	daemon := exec.CommandContext(t.Context(), testkit.Need(t, "dbus-daemon"),
		"--session", "--print-address", "--address=unix:dir="+t.TempDir())
	out, err := daemon.StdoutPipe()
	testkit.Must(t, errors.Join(err, daemon.Start()))
	t.Cleanup(func() { _ = daemon.Wait() })
	address, _, _ := bufio.NewReader(out).ReadLine()
	t.Setenv(variable, string(address))
	if s.bus, err = dbus.Connect(string(address), dbus.WithContext(t.Context())); err != nil {
		t.Fatal(err)
	}
	_, err = s.bus.RequestName("org.freedesktop.systemd1", 0)
	testkit.Must(t, errors.Join(err, s.bus.Export(s, "/org/freedesktop/systemd1", managerInterface)))
}

// test/vm sends these requests to a real systemd.
func TestOnlySessionsAreLeftForAScope(t *testing.T) {
	requests := make(chan scopeRequest, 1)
	fakeSystemd{name: "--user", requests: requests}.serve(t, "DBUS_SESSION_BUS_ADDRESS")
	fakeSystemd{name: "--system", requests: requests}.serve(t, "DBUS_SYSTEM_BUS_ADDRESS")
	const user = "/user.slice/user-1000.slice"
	for _, tt := range []struct {
		from           string
		root           bool
		manager, slice string
	}{
		{user + "/session-3.scope", false, "--user", ""},
		{user + "/session-3.scope", true, "--system", "user-1000.slice"},
		{user + "/user@1000.service/app.slice/terminal.scope", false, "--user", "app.slice"},
		{user + "/user@1000.service/app.slice/terminal.scope", true, "--system", ""},
		{user + "/user@1000.service/app.slice/evenkeel-7.scope", false, "", ""},
		{"/system.slice/runner.service", true, "", ""},
		{"/init.scope", true, "", ""},
		{"/", true, "", ""},
	} {
		var got scopeRequest
		err := request(tt.from, 7, tt.root)
		if len(requests) > 0 {
			got = <-requests
		}
		if want := (scopeRequest{tt.manager, tt.slice}); err != nil || got != want {
			t.Errorf("from %s, root %v: got %q, %v, want %q", tt.from, tt.root, got, err, want)
		}
	}
	if err := request(user+"/session-3.scope", 8, false); err == nil || !strings.Contains(err.Error(), "failed") {
		t.Errorf("a failed job gave %v", err)
	}
}
