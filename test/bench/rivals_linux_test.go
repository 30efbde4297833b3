package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/testkit/testenv"
)

const (
	haproxyAddress = "127.0.0.1:18001"
	traefikAddress = "127.0.0.1:18002"
	nginxAddress   = "127.0.0.1:18003"
)

const haproxyConfig = `defaults
  mode tcp
  timeout connect 5s
  timeout client 1m
  timeout server 1m
listen web
  bind %s
  server pod %s:80
`

const traefikConfig = `http:
  routers: {web: {rule: "PathPrefix(\"/\")", service: web}}
  services: {web: {loadBalancer: {servers: [{url: "http://%s"}]}}}
`

// nginxConfig does what the Ingress does: it keeps its connections, sets the same headers and buffers a like log.
const nginxConfig = `daemon off;
worker_processes %[1]d;
pid %[2]s/nginx.pid;
events { worker_connections 4096; }
http {
  client_body_temp_path %[2]s/temp;
  proxy_temp_path %[2]s/temp;
  fastcgi_temp_path %[2]s/temp;
  uwsgi_temp_path %[2]s/temp;
  scgi_temp_path %[2]s/temp;
  log_format json escape=json '{"time":"$time_iso8601","client":"$remote_addr","method":"$request_method",'
    '"scheme":"$scheme","host":"$http_host","path":"$uri","protocol":"$server_protocol","status":$status,'
    '"bytes":$body_bytes_sent,"seconds":$request_time,"kind":"Ingress","namespace":"default","route":"web",'
    '"service":"web","pod":"$upstream_addr","userAgent":"$http_user_agent"}';
  access_log %[2]s/nginx.log json buffer=1m flush=200ms;
  keepalive_requests 100000000;
  upstream pod {
    server %[4]s:80;
    keepalive 256;
    keepalive_requests 100000000;
  }
  server {
    listen %[3]s reuseport;
    location / {
      proxy_pass http://pod;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-For $remote_addr;
      proxy_set_header X-Real-Ip $remote_addr;
      proxy_set_header X-Forwarded-Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
      proxy_set_header X-Forwarded-Port $server_port;
    }
  }
}
`

// startRivals puts the other proxies in the cluster's network, before one pod. Like evenkeel, each may use every core.
func startRivals(b *testing.B, pod string) {
	dir := b.TempDir()
	write := func(name, text string) string {
		check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	keepRunning(b, "haproxy", "-f", write("haproxy.cfg", fmt.Sprintf(haproxyConfig, haproxyAddress, pod)))
	keepRunning(b, "nginx", "-e", "stderr",
		"-c", write("nginx.conf", fmt.Sprintf(nginxConfig, runtime.GOMAXPROCS(0), dir, nginxAddress, pod)))
	keepRunning(b, "traefik", "--entrypoints.web.address="+traefikAddress,
		"--global.checknewversion=false", "--global.sendanonymoususage=false",
		"--accesslog.filepath="+filepath.Join(dir, "traefik.log"), "--accesslog.bufferingsize=1000",
		"--providers.file.filename="+write("traefik.yaml", fmt.Sprintf(traefikConfig, pod)))
}

func inCluster(b *testing.B, args ...string) *exec.Cmd {
	return exec.Command(testenv.Binary(b), append([]string{"shell", "--"}, args...)...)
}

func keepRunning(b *testing.B, args ...string) {
	command := inCluster(b, args...)
	command.Stderr = os.Stderr
	check(command.Start())
	b.Cleanup(func() {
		check(command.Process.Signal(syscall.SIGTERM))
		_ = command.Wait() // it reports the signal
	})
}
