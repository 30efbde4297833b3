//go:build linux

package drill_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/report"
)

var allServers = flag.Bool("all-servers", false, "drill every real server, after test/install servers")

const (
	serversDir = "testdata/servers"
	catalina   = "/usr/share/tomcat10/bin/catalina.sh run -config /app/server.xml"
)

// realServer is an application server at its defaults, and how it is known to behave.
type realServer struct {
	name, dir, command string
	// without is text to take out of its files.
	without string
	// ignoresSignal is set if SIGTERM does nothing to it as PID 1.
	ignoresSignal bool
	// idlesOut is set if it closes an idle connection within the 60 s for which both paths reuse one.
	idlesOut bool
	// silent is set if it keeps connections and does not say for how long, so that only a long watch can tell.
	silent bool
	// quick ones run without -all-servers.
	quick bool
}

var realServers = []realServer{
	{name: "gunicorn", dir: "gunicorn", command: "/usr/bin/gunicorn --bind :8080 app:app"},
	{
		name: "gunicorn-threads", dir: "gunicorn", command: "/usr/bin/gunicorn --bind :8080 --threads 4 app:app",
		idlesOut: true, silent: true,
	},
	{
		name: "uvicorn", dir: "uvicorn", command: "/usr/bin/uvicorn --host 0.0.0.0 --port 8080 app:app",
		idlesOut: true, silent: true,
	},
	{name: "node", dir: "node", command: "/usr/bin/node server.js", ignoresSignal: true, idlesOut: true, quick: true},
	{name: "puma", dir: "puma", command: "/usr/bin/puma -C puma.rb", idlesOut: true, silent: true},
	{name: "nginx", dir: "nginx", command: "nginx -e stderr -c /app/nginx.conf", silent: true},
	{name: "go", dir: "go", silent: true},
}

// javaServers take a core each to start, and so are drilled one at a time.
var javaServers = []realServer{
	{name: "tomcat", dir: "tomcat", command: catalina, idlesOut: true},
	// The Connector's own default is 60 s: longer than drill watches, and a tie with the paths.
	{name: "tomcat-60s", dir: "tomcat", command: catalina, without: ` connectionTimeout="20000"`, idlesOut: true},
}

var pathsOfServers = []string{"ingress-nginx", "alb"}

// causes follow from how the server behaves. None of them waits before it stops listening.
func (s realServer) causes(path string) ids {
	want := ids{diagnose.StoppedWhileRouted}
	if s.ignoresSignal {
		want = ids{diagnose.SignalIgnored}
	}
	if s.idlesOut {
		want = append(want, diagnose.IdleTimeoutTooShort)
	}
	if path == "alb" {
		want = append(want, diagnose.RoutedTooLate)
	}
	slices.Sort(want)
	return want
}

func TestRealServersPassOnceTheAdviceIsFollowed(t *testing.T) {
	together(t, func(g *group) {
		for _, server := range realServers {
			if !server.quick && !*allServers {
				continue
			}
			for _, path := range pathsOfServers {
				g.run(server.name+"/"+path, func(t *testing.T) { server.drillAndMend(t, path) })
			}
		}
	})
}

func TestRealServersInJava(t *testing.T) {
	if !*allServers {
		t.Skip("run with -all-servers")
	}
	for _, server := range javaServers {
		for _, path := range pathsOfServers {
			t.Run(server.name+"/"+path, func(t *testing.T) { server.drillAndMend(t, path) })
		}
	}
}

var longerWatch = regexp.MustCompile(`idle timeout was not seen.*--idle-watch (\S+)`)

func (s realServer) drillAndMend(t *testing.T, path string) {
	app := s.deploy(t)
	first := app.drill(t, path)
	// A server that stops while it is routed to may also catch a request on its way.
	named := slices.DeleteFunc(first.causes(), func(id diagnose.ID) bool { return slices.Contains(caught, id) })
	if first.code != 1 || !slices.Equal(named, s.causes(path)) {
		t.Fatalf("want a failure with %v, got %s", s.causes(path), first)
	}
	app.follow(t, first, path)
	t.Logf("causes %v; followed: %s", first.causes(), strings.Join(app.followed, "; "))

	second := app.drill(t, path)
	second.mustPass(t)
	watch := longerWatch.FindStringSubmatch(strings.Join(second.Notes, "\n"))
	if admitsDoubt := watch != nil; admitsDoubt != s.silent {
		t.Fatalf("want a note that the idle timeout was not seen: %t, got %s", s.silent, second)
	}
	// The long watch is the same behind both paths.
	if s.silent && path == "alb" {
		third := app.drill(t, path, "--idle-watch="+watch[1])
		third.mustPass(t)
		if strings.Contains(strings.Join(third.Notes, "\n"), "idle timeout") {
			t.Errorf("the watch that drill asked for did not settle the idle timeout: %s", third)
		}
	}
}

// application is what a user edits: the manifests, the command and the server's own files.
type application struct {
	manifests, command string
	files              map[string]string
	followed           []string
}

func (s realServer) deploy(t *testing.T) *application {
	dir := filepath.Join(serversDir, s.dir)
	app := &application{manifests: readFile(t, filepath.Join(serversDir, "workload.yaml")), files: map[string]string{}}
	if s.command == "" {
		app.command = filepath.Join(t.TempDir(), "server")
		if output, err := exec.Command("go", "build", "-o", app.command, "./"+dir).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return app
	}
	program, args, _ := strings.Cut(s.command, " ")
	app.command = testenv.Need(t, program) + " " + args
	entries, err := os.ReadDir(dir)
	testenv.Must(t, err)
	for _, entry := range entries {
		app.files[entry.Name()] = strings.Replace(readFile(t, filepath.Join(dir, entry.Name())), s.without, "", 1)
	}
	return app
}

func (a *application) drill(t *testing.T, path string, args ...string) result {
	t.Helper()
	files, err := yaml.Marshal(corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "shop"},
		Data:       a.files,
	})
	testenv.Must(t, err)
	command := `["` + strings.Join(strings.Fields(a.command), `", "`) + `"]`
	text := strings.Replace(a.manifests, "[COMMAND]", command, 1) + "---\n" + string(files)
	file := filepath.Join(t.TempDir(), "app.yaml")
	testenv.Must(t, os.WriteFile(file, []byte(text), 0o644))
	// The timeout is drill's default. A more patient client outlasts ingress-nginx's connect timeout, and gets a retry.
	common := []string{"rollout", "--rate=20", "--timeout=5s", "--behind=" + path}
	return drillFile(t, file, append(common, args...)...)
}

// instructions are the sentences that the test's user understands, and where each puts the words that it quotes.
var instructions = []struct {
	sentence *regexp.Regexp
	apply    func(a *application, quoted string)
}{
	{regexp.MustCompile(`start \w+ with (--\S+ \d+)`), func(a *application, flag string) { a.command += " " + flag }},
	{regexp.MustCompile(`set (.+) on Node's HTTP server`), appendTo("server.js")},
	{regexp.MustCompile("In Node.js, add `(.+)`"), appendTo("server.js")},
	{regexp.MustCompile("put `(.+)` in Puma's configuration file"), appendTo("puma.rb")},
	{regexp.MustCompile(`set (\S+) on the Connector in Tomcat's server.xml`), func(a *application, attribute string) {
		a.files["server.xml"] = strings.Replace(a.files["server.xml"], "<Connector", "<Connector "+attribute, 1)
	}},
	{regexp.MustCompile(`label the Namespace with (\S+: \w+)`), func(a *application, label string) {
		a.insertAfter("\n  name: shop\n", "  labels: {%s}\n", label)
	}},
	{regexp.MustCompile(`a sleep of (\d+) s`), func(a *application, seconds string) { a.sleep(seconds) }},
}

func appendTo(file string) func(*application, string) {
	return func(a *application, line string) { a.files[file] += line + "\n" }
}

func (a *application) insertAfter(anchor, format string, args ...any) {
	a.manifests = strings.Replace(a.manifests, anchor, anchor+fmt.Sprintf(format, args...), 1)
}

func (a *application) sleep(seconds string) {
	if !strings.Contains(a.manifests, "preStop") {
		a.insertAfter("workingDir: /app\n", "          lifecycle: {preStop: {sleep: {seconds: %s}}}\n", seconds)
	}
}

// follow does what the remedies say, and then what the path's row still asks of the manifests.
func (a *application) follow(t *testing.T, r result, path string) {
	t.Helper()
	for _, finding := range r.Scenarios[0].Findings {
		understood := slices.Contains(caught, finding.ID) // the sleep keeps requests from a server that stops
		for _, instruction := range instructions {
			if match := instruction.sentence.FindStringSubmatch(finding.Remedy); match != nil {
				instruction.apply(a, match[1])
				a.followed, understood = append(a.followed, match[0]), true
			}
		}
		if !understood {
			t.Fatalf("the remedy for %s names no change to make: %s", finding.ID, finding.Remedy)
		}
	}
	row := r.Outlook[slices.IndexFunc(r.Outlook, func(row report.Outlook) bool { return row.Behind == path })]
	if row.PreStop > 0 {
		a.sleep(fmt.Sprint(float64(row.PreStop)))
	}
	if row.Grace > 0 {
		a.insertAfter("\n    spec:\n", "      terminationGracePeriodSeconds: %g\n", float64(row.Grace))
	}
	a.followed = append(a.followed, "the row: "+row.Needs())
}
