//go:build linux

package ci

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

// onOverlay runs a script with the temporary directory and the image store on overlayfs, as they are in a container.
const onOverlay = `mount -t tmpfs tmpfs disk && mkdir disk/lower disk/upper disk/work disk/root &&
mount -t overlay -o lowerdir=disk/lower,upperdir=disk/upper,workdir=disk/work overlay disk/root &&
TMPDIR=$PWD/disk/root EVENKEEL_IMAGE_DIR=$PWD/disk/root/images exec sh -ec "$1"`

const settingsWithRequests = `manifests: [chart]
set: [preStopSeconds=3]
scenarios: [rollout]
rate: 40
workloads:
  deployment/shop:
    requests:
      - {path: /, weight: 3}
      - {method: POST, path: "/orders?key=${API_TOKEN}", headers: {Authorization: "Bearer ${API_TOKEN}"}, body: "{}"}
`

type gitlabJob struct {
	Variables map[string]string
	Script    []string
	Artifacts struct{ Reports struct{ JUnit string } }
}

func TestGitLabJobDrillsAnImageOnOverlayfs(t *testing.T) {
	for _, program := range []string{"helm", "runc", "curl", "unshare"} {
		testenv.Need(t, program)
	}
	testenv.NeedRoot(t)
	w := newWorkspace(t)
	testenv.Must(t, os.CopyFS(w.path("chart"), os.DirFS(filepath.Join(testenv.Root(t), "examples", "chart"))))
	testenv.Must(t, os.Mkdir(w.path("disk"), 0o700))
	w.write("evenkeel.yaml", settingsWithRequests)
	// The release's archive holds a program that runs the real one, which is quicker to pack.
	w.write("release/evenkeel", fmt.Sprintf("#!/bin/sh\nexec %q \"$@\"\n", testenv.Binary(t)))
	w.run("tar", "-czf", "release.tar.gz", "-C", "release", "evenkeel")
	img := testimage.WithLayer(t, testimage.Demo(t, testenv.Binary(t)), testimage.File("bin/.wh.ls", 0, ""))

	const token = "token-of-the-test"
	job := readYAML[map[string]gitlabJob](t, "packaging/gitlab-ci.yaml")[".evenkeel"]
	for name, value := range job.Variables {
		w.env = append(w.env, name+"="+value)
	}
	w.env = append(w.env, "API_TOKEN="+token, "EVENKEEL_IMAGE="+testimage.Archive(t, "evenkeel-demo:1", img),
		"EVENKEEL_URL=file://"+w.path("release.tar.gz"),
		fmt.Sprintf("EVENKEEL_SHA256=%x", sha256.Sum256([]byte(w.read("release.tar.gz")))))
	output, code := untilJudged(func() (string, int) {
		return w.run("unshare", "--mount", "sh", "-c", onOverlay, "sh", strings.Join(job.Script, "\n"))
	})
	if code != 0 {
		t.Fatalf("exit status %d:\n%s", code, output)
	}
	w.want("the log", output,
		"TMPDIR is on overlayfs", "ok       image-container", "using the settings in evenkeel.yaml")
	junit := w.read(job.Artifacts.Reports.JUnit)
	w.want("the JUnit report", junit, `failures="0"`, "GET / lost 0 of", "POST /orders lost 0 of")
	if strings.Contains(output+junit+w.read("evenkeel-reports/drill.html")+w.read("evenkeel-reports/drill.md"), token) {
		t.Error("the token is in the log or a report")
	}
}
