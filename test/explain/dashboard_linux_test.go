package explain_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
)

// dashboard runs the command, and returns the address that it prints and a function that interrupts it.
func (s site) dashboard(flags ...string) (address string, stop func()) {
	command := shared.Get(s).Command(append([]string{"dashboard", "-n", s.namespace}, flags...)...)
	command.Stderr = s.Output()
	out, err := command.StdoutPipe()
	s.check(err)
	s.check(command.Start())
	stop = func() {
		if command.ProcessState == nil {
			s.check(command.Process.Signal(os.Interrupt))
			s.check(command.Wait())
		}
	}
	s.Cleanup(stop)
	line, err := bufio.NewReader(out).ReadString('\n')
	s.check(err)
	return strings.TrimSpace(line[strings.Index(line, "http://127.0.0.1:"):]), stop
}

func TestDashboardGuards(t *testing.T) {
	t.Parallel()
	s := localSite(t)
	address, _ := s.dashboard()
	root, token, _ := strings.Cut(address, "/?token=")
	for _, tt := range []struct {
		method, path, host string
		status             int
	}{
		{"GET", "/?token=" + token, "", 200},
		{"GET", "/view?token=" + token, "localhost:1", 200},
		{"GET", "/", "", 401},
		{"GET", "/view?token=" + token[1:], "", 401},
		{"GET", "/why?object=pod/p&namespace=" + s.namespace, "", 401},
		{"GET", "/?token=" + token, "rebound.example", 403},
		{"POST", "/view?token=" + token, "", 405},
		{"GET", "/view?window=9h&token=" + token, "", 400},
		{"GET", "/why?object=secret/s&namespace=" + s.namespace + "&token=" + token, "", 400},
		{"GET", "/why?object=pod/p&namespace=default&token=" + token, "", 400},
		{"GET", "/why?object=pod/p&namespace=" + s.namespace + "&token=" + token, "", 404},
	} {
		request, err := http.NewRequestWithContext(t.Context(), tt.method, root+tt.path, nil)
		s.check(err)
		request.Host = tt.host
		response, err := http.DefaultClient.Do(request)
		s.check(err)
		body, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != tt.status ||
			!strings.HasPrefix(response.Header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s %s: want %d, got %s, %.100s", tt.method, tt.path, tt.status, response.Status, body)
		}
	}
}
