// Package gatewayconformance runs the Gateway API's own conformance suite against evenkeel.
// It is a module of its own, so that the suite's dependencies are not the product's.
package gatewayconformance

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	imagev1 "github.com/google/go-containerregistry/pkg/v1"
	"sigs.k8s.io/gateway-api/conformance"

	"github.com/evenkeel-project/evenkeel/internal/cluster"
	"github.com/evenkeel-project/evenkeel/internal/sandbox/netns"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

var (
	only = flag.String("only", "", "run just the suite's test of this `name`, such as HTTPRouteWeight")
	// insideWith is set for the copy of this program that runs the suite.
	insideWith = flag.String("inside-with", "", "the cluster's kubeconfig; the test sets this itself")
)

// TestConformance starts a cluster, and then itself again inside that cluster's network. The Gateways' addresses
// exist only there, and some of the suite's clients cannot be given another way to dial.
func TestConformance(t *testing.T) {
	if *insideWith != "" {
		runSuite(t, *insideWith)
		return
	}
	testenv.NeedRoot(t)
	testenv.Need(t, "runc")
	echo := buildEcho(t)
	bundle := filepath.Join(runGo(t, "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api"), "config/crd/standard")
	testenv.Must(t, os.Chdir("../..")) // testenv builds evenkeel from the module that it finds itself in
	c := testenv.Start(t, "--allow-egress=false")
	for _, name := range imagesOfSuite(t) {
		testimage.Load(t, c.ImageDir, name, echo)
	}
	// The suite reads its version from these. It also shows that the bundle applies.
	c.Kubectl(t, "apply", "--server-side", "-f", bundle)

	running, err := cluster.Find(cluster.Dir(c.DataDir))
	testenv.Must(t, err)
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", running.ServerPID))
	testenv.Must(t, err)
	defer network.Close()
	inside := exec.CommandContext(t.Context(), "/proc/self/exe",
		"-test.v", "-test.timeout=15m", "-inside-with="+c.Kubeconfig, "-only="+*only)
	inside.Env = []string{} // so that no proxy setting applies
	inside.Stdout, inside.Stderr = t.Output(), t.Output()
	testenv.Must(t, netns.Do(network, inside.Start))
	testenv.Must(t, inside.Wait())
}

// buildEcho makes an image of the suite's backend from its source, so that no registry is needed.
func buildEcho(t *testing.T) imagev1.Image {
	path := filepath.Join(t.TempDir(), "echo-basic")
	runGo(t, "build", "-o", path, "sigs.k8s.io/gateway-api/conformance/echo-basic")
	program, err := os.ReadFile(path)
	testenv.Must(t, err)
	image := testimage.WithLayer(t, testimage.Scratch(t), testimage.File("echo-basic", 0o755, string(program)))
	return testimage.WithConfig(t, image, func(c *imagev1.Config) { c.Entrypoint = []string{"/echo-basic"} })
}

var imageField = regexp.MustCompile(`image: (\S+)`)

// imagesOfSuite lists the echo server's tags, and CoreDNS. The suite waits for the pod of that, which only the tests
// of UDPRoute use, so the echo server stands in for it too.
func imagesOfSuite(t *testing.T) (names []string) {
	testenv.Must(t, fs.WalkDir(conformance.Manifests, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := conformance.Manifests.ReadFile(path)
		for _, match := range imageField.FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
		return err
	}))
	slices.Sort(names)
	return slices.Compact(names)
}

func runGo(t *testing.T, args ...string) string {
	command := exec.Command("go", args...)
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0"), t.Output()
	out, err := command.Output()
	testenv.Must(t, err)
	return strings.TrimSpace(string(out))
}
