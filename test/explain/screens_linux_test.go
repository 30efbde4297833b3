package explain_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

// killedTwice is ready at once, and its liveness probe ends its first two runs.
var killedTwice = spec(`trap 'exit 0' TERM; echo >>/state/runs; touch /state/ok; `+
	`[ $(wc -l </state/runs) -gt 2 ] || { until [ -e /state/seen ]; do sleep 0.1; done; rm /state/ok; }; `+
	`sleep 3600 & wait`,
	`volumeMounts: [{name: state, mountPath: /state}], livenessProbe: {exec: {command: [sh, -c, `+
		`'if [ -e /state/ok ]; then touch /state/seen; else rm -f /state/seen; false; fi']}, `+
		`periodSeconds: 1, timeoutSeconds: 30, failureThreshold: 1}`,
	"volumes: [{name: state, emptyDir: {}}]")

// applyScene sets up one of each thing that the page must tell. Pods that no node takes cost nothing to run.
func (s site) applyScene() {
	s.apply(workload("Deployment", "zapped", "replicas: 2", killedTwice),
		workload("Deployment", "web", "replicas: 2", versioned),
		strings.ReplaceAll(workload("Deployment", "twin", "", versioned), "{app: twin}", "{app: web, twin: one}"),
		service("web", "web", "8080"), service("typo", "wbe", "8080"), budget("web", "web", "maxUnavailable: 1"),
		"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open}, spec: "+
			"{podSelector: {matchLabels: {app: db}}, ingress: [{}]}}",
		"{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: door}, spec: {ingressClassName: other, "+
			"defaultBackend: {service: {name: absent, port: {number: 80}}}}}",
		workload("StatefulSet", "db", "serviceName: db", spec(deaf,
			"readinessProbe: {exec: {command: [test, -e, /tmp/up]}, periodSeconds: 1, timeoutSeconds: 30}",
			"terminationGracePeriodSeconds: 1")),
		workload("StatefulSet", "many", "replicas: 22, podManagementPolicy: Parallel",
			spec(idle, "", "nodeSelector: {disk: none}")),
		workload("Deployment", "calm", "", spec(idle, "", "")),
		workload("Deployment", "dial", "replicas: 1", spec(idle, "", "")),
		workload("Deployment", "unset", "", spec(idle, "envFrom: [{configMapRef: {name: absent}}]", "")),
		"{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {spec: "+
			spec("exit 3", "", "restartPolicy: OnFailure")+"}}}")
}

// deleteAndWait returns the selector of the pod's lane.
func (s site) deleteAndWait(app string) string {
	pod := s.awaitReady(app, 1)[0]
	s.delete(pod.Name)
	testenv.Eventually(s, pod.Name+" to go", func() error {
		now, err := s.client.CoreV1().Pods(s.namespace).Get(s.Context(), pod.Name, metav1.GetOptions{})
		if err == nil && now.UID == pod.UID {
			return fmt.Errorf("it is %s", now.Status.Phase)
		}
		return nil
	})
	return fmt.Sprintf("[data-key='%s']", pod.UID)
}

func card(object string) string { return ".card[data-id$='/" + object + "']" }

// refresh makes the page refresh without waiting for its clock.
func (b browser) refresh() {
	b.Helper()
	b.run("window.refreshed = false; update().then(settled).then(() => { refreshed = true; })")
	b.await("refreshed")
}

func (b browser) click(selector string) {
	b.Helper()
	b.await(fmt.Sprintf("$(%q)", selector))
	b.run("$(%q).click()", selector)
}

func (b browser) setFilter(words string) {
	b.Helper()
	b.run("filter.value = %q; filter.dispatchEvent(new Event('input'))", words)
	b.await(fmt.Sprintf("shown().filter == %q", words))
}

// scaleDial switches the Deployment dial between one replica and none, and returns how its status will end.
func (b browser) scaleDial() string {
	dial, err := b.client.AppsV1().Deployments(b.namespace).Get(b.Context(), "dial", metav1.GetOptions{})
	b.check(err)
	replicas := 1 - *dial.Spec.Replicas
	b.patch("deployments", "dial", fmt.Sprintf(`{"spec": {"replicas": %d}}`, replicas))
	return fmt.Sprintf(" of %d ready", replicas)
}

// One browser and one scene serve every case, since they are what takes the time.
func TestScreensInABrowser(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "chromium")
	s := localSite(t)
	s.applyScene()
	b := s.browse()
	s.applyLeaky()
	goneEarly := s.deleteAndWait("calm")
	relay := s.newRelay()
	address, stop := s.dashboard("--kubeconfig", relay.kubeconfig)
	b.open(address)
	killed := s.deleteAndWait("db")
	b.awaitText(".chip", "3 of 3 endpoints ready")
	b.awaitText(".chip", "allows 1 eviction")
	b.await("$('.lane rect.ready') && $('.lane rect.routed')")

	for _, step := range []struct {
		name string
		test func(browser)
	}{
		{"a pod's words stay text", testWordsStayText},
		{"the filter finds a pod that is not drawn", testFilterFindsAnyPod},
		{"the filter takes kinds and is kept", testFilterForms},
		{"the present is in view and the reader's place is kept", testPlaceIsKept},
		{"the arrows pass a Service that two workloads share", testArrows},
		{"the pointer does not stop updates", testPointer},
		{"a pause keeps its moment", testPause},
		{"ways in and policies show", testEntrancesAndPolicies},
		{"a gone pod is not taken for its replacement", func(b browser) {
			b.click(killed)
			b.awaitText("#answer", "killed with SIGKILL")
			b.expect("!answer.textContent.includes('Nothing is wrong') && inSight($('#answer h2'))")
		}},
		{"a pod that went before the start has its timeline", func(b browser) {
			b.click(card("deployment/calm") + " " + goneEarly)
			b.await(`/\d\d:\d\d:\d\d\.\d+ app: exited with code 0/.test($('.timeline')?.textContent)`)
		}},
		{"old data says so until it is current", func(b browser) { testStaleness(b, relay) }},
		{"what is wrong comes first", testWrongComesFirst},
		{"evidence is the workload's own", testOwnEvidence},
	} {
		b.atBothWidths(step.name, func(b browser) {
			b.setFilter("")
			b.run("dismiss(); getSelection().removeAllRanges(); scrollTo(0, 0)")
			step.test(b)
		})
	}

	s.patch("deployments", "web", version("broken"))
	b.awaitText(".rollout", "1 of 2 updated")
	b.awaitText(".mark title", "readiness probe failed: HTTP 503")
	b.click(card("deployment/web") + " h2 button")
	b.awaitText("#answer [data-cause=rollout-waiting]", "rollout undo")
	b.look("rollout", "dark")
	b.look("rollout", "light")
	b.await("performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin))")
	stop()
	b.refresh()
	b.awaitText("#trouble:not([hidden])", "The dashboard has stopped")
	b.atBothWidths("the report fits", testReportFits)
}

func testWordsStayText(b browser) {
	b.run("$('[data-name=p]').focus()")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.awaitText("#answer [data-cause=crash]", "exit code 3")
	b.await("$('#answer pre')?.textContent.includes('onerror') || " +
		"(asked.textContent.startsWith('As of') && again.click())")
	b.awaitText("#answer pre", markup)
	b.expect(fmt.Sprintf("!window.injected && !$('img') && !document.body.innerHTML.includes(%q)", password))
	b.do(chromedp.KeyEvent(kb.Escape))
	b.await("panel.hidden && document.activeElement.dataset.name == 'p'")
}

func testFilterFindsAnyPod(b browser) {
	b.awaitText(card("statefulset/many"), "Pods not drawn: 2")
	b.run("window.undrawn = [...Array(22).keys()].map(i => 'many-' + i).find(name => !$(`[data-name=${name}]`));" +
		"filter.focus(); filter.value = undrawn; filter.dispatchEvent(new Event('input'))")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.await("$$('.lane').every(lane => lane.dataset.name.startsWith(undrawn))")
	b.await("$(`[data-name=${undrawn}]`) && document.activeElement == $('.lane')")
}

func testFilterForms(b browser) {
	for words, names := range map[string]string{
		"pod/many-21": "statefulset/many", b.namespace + "/twin": "deployment/twin",
	} {
		b.setFilter(words)
		b.expect(fmt.Sprintf("$$('.card h2').map(h => h.textContent).join() == %q", names))
	}
	b.setFilter("")
	b.do(chromedp.KeyEvent("/"))
	b.run("filter.value = ''") // unlike a keyboard, chromedp types a character whose key press was cancelled
	b.do(chromedp.KeyEvent("service/web"), chromedp.KeyEvent(kb.Enter))
	b.await("document.activeElement.dataset.object == 'deployment/twin' && $$('.card').length == 2")
	b.do(chromedp.Reload())
	b.addShorthands()
	b.await("filter.value == 'service/web' && $$('.card').length == 2")
}

func testPlaceIsKept(b browser) {
	b.click(card("deployment/web") + " h2 button")
	b.run("window.lane = $(%q); lane.focus(); lane.scrollIntoView({block: 'start'});"+
		"getSelection().selectAllChildren(lane.querySelector('.label'));"+
		"window.before = lane.getBoundingClientRect().top", card("deployment/web")+" .lane")
	b.expect("inSight(lane.querySelector('.track')) && document.documentElement.scrollWidth <= innerWidth")
	b.expect("lane.querySelector('.note').getBoundingClientRect().height >= 11")
	// A card that comes in above pushes the others down.
	b.apply(service("late", "nobody", "80"))
	b.refresh()
	b.await(fmt.Sprintf("$(%q)", card("service/late")))
	b.expect("lane.isConnected && document.activeElement == lane && String(getSelection()) == lane.dataset.name")
	b.expect("scrollY > 0 && Math.abs(lane.getBoundingClientRect().top - before) < 2")
	b.check(b.client.CoreV1().Services(b.namespace).Delete(b.Context(), "late", metav1.DeleteOptions{}))
	b.refresh()
}

func testArrows(b browser) {
	b.setFilter("service/web")
	b.run("window.stops = choices(); stops[0].focus()")
	b.expect("$$('.chip[data-object=\"service/web\"]').length == 2 && stops.length == 9")
	for i := 1; i < 9; i++ {
		b.do(chromedp.KeyEvent(kb.ArrowDown))
		b.refresh()
		b.expect(fmt.Sprintf("document.activeElement == stops[%d]", i))
	}
}

func testPointer(b browser) {
	b.setFilter("job/migrate")
	b.await("$('.mark')")
	testenv.Eventually(b, "the pointer to rest on a mark", func() error {
		at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[]float64](`{
			const box = $('.mark').getBoundingClientRect();
			[box.x + box.width / 2, box.y + box.height / 2]}`))
		b.check(err)
		b.do(chromedp.MouseEvent(chromedp.MouseMoved, at[0], at[1]))
		// The time is taken while the pointer is on the mark, and only the page's own clock can move it on.
		resting, err := chromedp.Run(b.ctx,
			chromedp.Evaluate[bool]("(window.since = shown().clock), Boolean($('.mark:hover'))"))
		if err == nil && !resting {
			err = fmt.Errorf("nothing is at %v", at)
		}
		return err
	})
	b.await("shown().clock != since")
}

func testPause(b browser) {
	dial := card("deployment/dial") + " .status"
	b.click("#pause")
	b.await("shown().moment")
	b.run("window.then = shown().clock + $(%q).textContent; scrollTo(0, 1e6)", dial)
	now := b.scaleDial()
	b.run("span.value = span.value == '10m' ? '2m' : '10m'")
	b.refresh()
	b.expect(fmt.Sprintf("then == shown().clock + $(%q).textContent", dial))
	b.expect("inSight(held) && held.textContent.includes('Paused at ' + shown().clock)")
	b.click("#resume")
	b.awaitText(dial, now)
	b.expect("held.hidden")
}

func testEntrancesAndPolicies(b browser) {
	b.awaitText(card("ingress/door")+".bad", "Service absent does not exist")
	b.click(card("statefulset/db") + " [data-object='networkpolicy/open']")
	b.awaitText("#answer", "allows all traffic in")
	b.awaitText("#answer pre", "podSelector")
}

func testStaleness(b browser, relay *relay) {
	relay.cut()
	b.refresh()
	b.run("scrollTo(0, 1e6)")
	b.await(`inSight(trouble) && view.matches('.stale') &&
		/^Not current: last updated at \d\d:\d\d:\d\d\. .* does not answer.*evenkeel up/.test(trouble.textContent)`)
	b.expect("!/dial tcp|https:/.test(trouble.textContent)")
	now := b.scaleDial()
	b.run(`window.first = null;
		new MutationObserver(() => { if (trouble.hidden) window.first ??= $(%q).textContent; })
			.observe(trouble, {attributes: true})`, card("deployment/dial")+" .status")
	relay.open(b.site)
	b.await("first")
	b.expect(fmt.Sprintf("first.endsWith(%q) && !view.matches('.stale')", now))
}

func testWrongComesFirst(b browser) {
	zapped := card("deployment/zapped")
	b.await(fmt.Sprintf("$$(%q).filter(note => note.textContent == 'ready, 2 restarts').length == 2", zapped+" .note"))
	b.awaitText(zapped+".bad .status", "2 of 2 ready")
	b.awaitText(zapped, "liveness probe has killed a container at least 4 times")
	b.await(fmt.Sprintf("$(%q) && $(%q)",
		card("job/migrate")+".bad rect.failing", card("deployment/unset")+".bad rect.failing"))
	b.expect("/^(bad )+(busy )*(good )+$/.test($$('.card').map(card => card.classList[1] + ' ').join(''))")
	b.expect("inSight(summary) && summary.textContent.includes($$('.card.bad').length + ' failing')")
	b.awaitText("#summary", "deployment/zapped")
}

func testOwnEvidence(b browser) {
	b.click(card("deployment/zapped") + " h2 button")
	b.awaitText("#answer [data-cause=liveness-cascade]", "liveness probe")
	b.expect("!answer.textContent.includes('typo')")
}

func testReportFits(b browser) {
	began, long := time.Now(), strings.Repeat("long-", 30)
	pod := timeline.Pod{
		PodRef: timeline.PodRef{Name: long}, Records: []timeline.Record{{Time: began, Kind: timeline.PodReady}},
	}
	result := &report.Report{Target: "deployment/web", Load: "requests", Scenarios: []report.Scenario{{
		Name: "rollout", Verdict: report.Failed, Sent: 9, Lost: 1, Pods: []timeline.Pod{pod},
		Began: began, Disrupted: began, Ended: began.Add(time.Minute),
		Paths: []report.Path{{Path: "/" + long, Sent: 9, Statuses: map[int]int{200: 8}}},
		Findings: []diagnose.Finding{{
			ID: diagnose.Crashed, Severity: diagnose.Error, Message: markup, Remedy: "Mend it.", Evidence: pod.Records,
		}},
		Losses: []diagnose.Loss{{Loss: load.Loss{Sent: began, Detail: strings.Repeat("x", 200)}}},
	}}}
	result.Conclude()
	var page strings.Builder
	b.check(report.WriteHTML(&page, result))
	file := filepath.Join(b.TempDir(), "drill.html")
	b.check(os.WriteFile(file, []byte(page.String()), 0o644))
	b.open("file://" + file)
	b.run("for (const details of $$('details')) details.open = true")
	b.expect("inSight($('.answer')) && $('.answer').textContent.includes('Mend it.') && !$('img')")
	b.expect("$('.losses').offsetHeight > 0 && document.documentElement.scrollWidth <= innerWidth")
}
