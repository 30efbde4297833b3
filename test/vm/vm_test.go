//go:build vm

// Package vm checks the Debian package where systemd and cgroup v2 are real. See docs/contributing/testing.md.
package vm

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testimage"
)

var (
	suite = flag.String("suite", "trixie", "the Debian release to boot")
	deb   = flag.String("deb", "", "the package to install (default: build one with GoReleaser)")
)

func TestPackage(t *testing.T) {
	testenv.NeedRoot(t)
	m := boot(t, debian(t), payload(t))
	// Each step is one or more functions of testdata/checks.sh.
	step := func(name string, checks ...string) bool {
		return t.Run(name, func(t *testing.T) {
			for _, check := range checks {
				output, err := m.shell("/mnt/checks.sh " + check)
				t.Logf("%s\n%s", check, output)
				if err != nil {
					diagnosis, _ := m.shell("/mnt/checks.sh diagnose")
					t.Fatalf("%v\n%s", err, diagnosis)
				}
			}
		})
	}
	if !step("the package installs", "install_package") {
		return
	}
	if step("the service runs images within their limits", "start_service") {
		step("service reload keeps the pods", "keeps_pods systemctl reload evenkeel")
		step("service upgrade keeps the pods", "keeps_pods dpkg --install /mnt/evenkeel.deb")
		t.Run("service reboots", m.reboot)
		step("service pods stopped gracefully and are back", "after_reboot")
		step("service returns after SIGKILL", "after_crash")
		step("service is restored from a backup", "backup_and_restore")
	}
	step("the service stops", "stop_service")
	for _, launcher := range []string{"runc", "crun"} {
		for _, user := range []string{"root", "user"} {
			step(user+" runs images with "+launcher, "only_launcher "+launcher,
				"login "+user+" run_images "+launcher, "no_cgroups_left")
		}
	}
	step("a capped scope is not left", "stays_capped")
	step("the package is removed", "remove_package")
}

// debian returns the directory of the kernel and the root, which are made once.
func debian(t *testing.T) string {
	cache, err := os.UserCacheDir()
	testenv.Must(t, err)
	dir := filepath.Join(cache, "evenkeel-vm", *suite)
	if _, err := os.Stat(filepath.Join(dir, "root.ext4")); err != nil {
		testenv.Need(t, "mmdebstrap")
		run(t, exec.Command("./mkroot", *suite, dir))
	}
	return dir
}

func payload(t *testing.T) string {
	dir := t.TempDir()
	image := testimage.Archive(t, testimage.BusyboxName, testimage.Busybox(t))
	run(t, exec.Command("install", "-m", "755", "testdata/checks.sh", "testdata/pods.yaml", dir))
	run(t, exec.Command("install", "-m", "644", image, filepath.Join(dir, "busybox.tar")))
	run(t, exec.Command("install", "-m", "644", debFile(t), filepath.Join(dir, "evenkeel.deb")))
	return dir
}

func debFile(t *testing.T) string {
	if *deb != "" {
		return *deb
	}
	release := exec.Command(testenv.Need(t, "goreleaser"), "release", "--snapshot", "--clean", "--skip=archive")
	release.Dir, release.Env = testenv.Root(t), append(os.Environ(), "EVENKEEL_ONLY_AMD64=1")
	run(t, release)
	built, _ := filepath.Glob(filepath.Join(release.Dir, "dist", "*_amd64.deb"))
	if len(built) != 1 {
		t.Fatalf("GoReleaser should have built one package for amd64, and built %v", built)
	}
	return built[0]
}

func run(t *testing.T, command *exec.Cmd) {
	t.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}
