package cli

import (
	"strings"
	"testing"
)

func TestALogNamesTheDrillOfEachLine(t *testing.T) {
	var out strings.Builder
	progress := newDrillProgress(&out, false)
	for _, name := range []string{"deployment/web", "deployment/api"} {
		line, done := progress.watch(name, "rollout")
		line.Step("warning: a field is ignored")
		line.Step("rollout: baseline")
		done()
	}
	const want = "warning: a field is ignored\ndeployment/web, rollout: baseline\ndeployment/api, rollout: baseline\n"
	if out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestATerminalHasALineForEachRunningDrill(t *testing.T) {
	var out strings.Builder
	progress := newDrillProgress(&out, false)
	progress.size = func() (int, int) { return 30, 4 }
	screen := func() string {
		frames := strings.Split(out.String(), "\x1b[J")
		return frames[len(frames)-1]
	}
	web, webDone := progress.watch("web", "evict")
	progress.watch("api", "hang")
	web.Step("a step that is too long for its row")
	if want := "  web, evict: a step that is \n  api, hang: starting\n"; screen() != want {
		t.Errorf("got %q", screen())
	}
	webDone()
	for range 3 {
		progress.watch("job", "pause")
	}
	if want := "  api, hang: starting\n  job, pause: starting\n  and 2 more\n"; screen() != want {
		t.Errorf("got %q", screen())
	}
}
