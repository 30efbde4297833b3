package testimage

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/evenkeel-project/evenkeel/internal/image"
	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

// The names by which manifests know these images.
const (
	BusyboxName = "busybox:1.35"
	NginxName   = "nginx:1.25"
	DemoName    = "evenkeel-demo:1"
)

const nginxConfig = `user nginx;
worker_processes 2;
pid /run/nginx.pid;
error_log stderr notice;

events {}

http {
    default_type text/html;
    access_log /dev/stdout;

    server {
        listen 80;
        root /usr/share/nginx/html;
    }
}
`

// Busybox is an image of this machine's busybox, with every applet in /bin.
func Busybox(t testing.TB) v1.Image {
	t.Helper()
	busybox := testenv.Need(t, "busybox")
	entries := []Entry{
		Dir("bin", 0o755), Dir("home", 0o755), Dir("root", 0o700), Dir("tmp", 0o1777),
		Dir("usr/bin", 0o755), Dir("usr/sbin", 0o755), Dir("var/www", 0o755),
		File("etc/passwd", 0o644,
			"root:x:0:0::/root:/bin/sh\nnginx:x:101:101::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n"),
		File("etc/group", 0o644, "root:x:0:\nnginx:x:101:\nnogroup:x:65534:\n"),
	}
	entries = append(entries, program(t, "bin/busybox", busybox)...)
	applets, err := exec.Command(busybox, "--list").Output()
	check(t, err)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			entries = append(entries, Symlink("bin/"+applet, "busybox"))
		}
	}
	return WithConfig(t, WithLayer(t, Scratch(t), entries...), func(c *v1.Config) {
		c.Env = []string{"PATH=" + image.DefaultPath}
		c.Cmd = []string{"sh"}
	})
}

// Nginx is Busybox with this machine's nginx on top. Like the official image it starts as root,
// serves port 80 as the user nginx, logs to /dev/stdout and stops gracefully on SIGQUIT.
func Nginx(t testing.TB) v1.Image {
	t.Helper()
	entries := append(program(t, "usr/sbin/nginx", testenv.Need(t, "nginx")),
		Dir("run", 0o755), Dir("var/lib/nginx", 0o755), Dir("var/log/nginx", 0o755),
		File("etc/nginx/nginx.conf", 0o644, nginxConfig),
		File("usr/share/nginx/html/index.html", 0o644, "<h1>Welcome to nginx!</h1>\n"))
	return WithConfig(t, WithLayer(t, Busybox(t), entries...), func(c *v1.Config) {
		c.Cmd = []string{"nginx", "-g", "daemon off;"}
		c.StopSignal = "SIGQUIT"
		c.ExposedPorts = map[string]struct{}{"80/tcp": {}}
	})
}

// Demo is Busybox with an evenkeel binary, which the examples run as their server.
func Demo(t testing.TB, binary string) v1.Image {
	t.Helper()
	return WithLayer(t, Busybox(t), hostFile(t, "bin/evenkeel", binary))
}

// program is a program of this machine and the libraries that it needs.
func program(t testing.TB, name, source string) []Entry {
	t.Helper()
	entries := []Entry{hostFile(t, name, source)}
	libraries, _ := exec.Command("ldd", source).Output() // it fails for a static program
	if strings.Contains(string(libraries), "not found") {
		t.Fatalf("test image: %s lacks a library:\n%s", source, libraries)
	}
	for word := range strings.FieldsSeq(string(libraries)) {
		if relative, ok := strings.CutPrefix(word, "/"); ok {
			entries = append(entries, hostFile(t, relative, word))
		}
	}
	return entries
}

// Load puts an image into the store in dir, which clusters may be using.
func Load(t testing.TB, dir, ref string, img v1.Image) image.Image {
	t.Helper()
	store, err := image.Open(dir, image.Options{ConfigFile: os.DevNull})
	check(t, err)
	archive, err := os.Open(Archive(t, ref, img))
	check(t, err)
	defer archive.Close()
	loaded, err := store.Load(t.Context(), archive, "")
	check(t, err)
	return loaded[0]
}
