package explain_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// dashboard runs the command, and returns the address that it prints and a function that interrupts it.
func (s site) dashboard() (address string, stop func()) {
	command := shared.Get(s).Command("dashboard", "-n", s.namespace)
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

type browser struct {
	site
	ctx context.Context
}

func (s site) browse(address string) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Need(s, "chromium")), chromedp.NoSandbox,
		chromedp.WSURLReadTimeout(testenv.Patience), chromedp.Flag("no-zygote",
			true), chromedp.Flag("disable-gpu", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
			cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		}))
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	s.Cleanup(release)
	ctx, closeTab := chromedp.NewContext(ctx)
	s.Cleanup(closeTab)
	b := browser{s, ctx}
	b.do(chromedp.EmulateViewport(1440, 860), chromedp.Navigate(address))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.check(chromedp.Do(b.ctx, steps...))
}

func (b browser) await(condition string) {
	b.Helper()
	testenv.Eventually(b, condition, func() error {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")"))
		if err == nil && !holds {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			err = fmt.Errorf("the page says\n%s", text)
		}
		return err
	})
}

func (b browser) awaitText(selector, text string) {
	b.Helper()
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q))", selector, text))
}

// look switches to a colour scheme, and saves a screenshot if EVENKEEL_SCREENSHOTS names a directory.
func (b browser) look(name, scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.check(err)
	b.await(fmt.Sprintf("(getComputedStyle(document.body).backgroundColor == 'rgb(255, 255, 255)') == %t",
		scheme == "light"))
	if dir := os.Getenv("EVENKEEL_SCREENSHOTS"); dir != "" {
		image, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		b.check(err)
		b.check(os.WriteFile(filepath.Join(dir, name+"-"+scheme+".png"), image, 0o644))
	}
}

func TestDashboardInABrowser(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "chromium")
	s := localSite(t)
	s.apply(workload("Deployment", "web", "replicas: 2", versioned),
		service("web", "web", "8080"), budget("web", "web", "maxUnavailable: 1"))
	s.applyLeaky()
	address, stop := s.dashboard()
	b := s.browse(address)
	b.awaitText(".chip", "2 of 2 endpoints ready")
	b.awaitText(".chip", "allows 1 eviction")
	b.await("document.querySelector('.lane rect.ready') && document.querySelector('.lane rect.routed')")

	// The first lane is that of p, which has no workload.
	b.do(chromedp.KeyEvent(kb.ArrowDown))
	// the focus outlives a refresh
	b.await(
		"(window.first ??= document.activeElement) && !first.isConnected && document.activeElement.dataset.name == 'p'")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.awaitText("#answer [data-cause=crash]", "exit code 3")
	b.await("document.querySelector('#answer pre')?.textContent.includes('onerror') || " +
		"(asked.textContent.startsWith('As of') && again.click())")
	b.awaitText("#answer pre", markup)
	b.await(fmt.Sprintf("!window.injected && !document.querySelector('img') && !document.body.innerHTML.includes(%q)",
		password))
	b.do(chromedp.KeyEvent(kb.Escape))
	b.await("panel.hidden && document.activeElement.dataset.name == 'p'")

	s.patch("deployments", "web", version("broken"))
	b.awaitText(".rollout", "1 of 2 updated")
	b.awaitText(".mark title", "readiness probe failed: HTTP 503")
	b.do(chromedp.KeyEvent("/"), chromedp.KeyEvent("web"))
	b.await("document.querySelectorAll('.card').length == 1")
	b.do(chromedp.Click(chromedp.CSS("#pause")))
	b.await("(window.card == document.querySelector('.card') ? Date.now() - seen > 2000 : " +
		"(window.card = document.querySelector('.card'), window.seen = Date.now(), false))")
	b.do(chromedp.Click(chromedp.CSS("h2 button")))
	b.awaitText("#answer [data-cause=rollout-waiting]", "rollout undo")
	b.look("rollout", "dark")
	b.look("rollout", "light")
	b.await("performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin))")

	b.do(chromedp.Click(chromedp.CSS("#pause")))
	stop()
	b.awaitText("#trouble:not([hidden])", "The dashboard has stopped")
}
