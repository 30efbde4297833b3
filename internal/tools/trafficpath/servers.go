package trafficpath

import (
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// ServerHints are the signs of which server a container runs. Any may be missing.
type ServerHints struct {
	// Command is the whole command line, with the image's entrypoint where that is known.
	Command []string
	Image   string
	Env     []corev1.EnvVar
	// Header is that of an answer straight from the pod.
	Header http.Header
}

// HintsOf returns what a container's manifest shows.
func HintsOf(c *corev1.Container) ServerHints {
	return ServerHints{Command: slices.Concat(c.Command, c.Args), Image: c.Image, Env: c.Env}
}

// server is an HTTP server, the signs of it and its keep-alive setting.
type server struct {
	name string
	// header is how its Server header begins, in lower case.
	header string
	// programs and images are base names. variables are prefixes of names in the environment.
	programs, images, variables []string
	// advice has {s} for the timeout in seconds, and {ms} for it in milliseconds.
	advice string
	// idle is its default. It is 0 if it has none, or if that differs between versions.
	idle time.Duration
	// handler says how to make it stop on SIGTERM. It is empty if it does so by itself.
	handler string
}

// servers has gunicorn before uvicorn, which can be its worker, and Spring Boot before the Tomcat inside it.
var servers = []server{
	{
		name: "gunicorn", header: "gunicorn", programs: []string{"gunicorn"}, variables: []string{"GUNICORN_"},
		advice: "start gunicorn with --keep-alive {s}", idle: 2 * time.Second,
	},
	{
		name: "uvicorn", header: "uvicorn", programs: []string{"uvicorn"}, variables: []string{"UVICORN_"},
		advice: "start uvicorn with --timeout-keep-alive {s}, or pass timeout_keep_alive={s} to uvicorn.run",
		idle:   5 * time.Second,
	},
	{
		name: "Puma", header: "puma", programs: []string{"puma", "rails"}, variables: []string{"PUMA_", "RAILS_"},
		advice: "put `persistent_timeout {s}` in Puma's configuration file, config/puma.rb",
	},
	{
		name: "Spring Boot", variables: []string{"SPRING_", "SERVER_TOMCAT_"},
		advice: "set Spring Boot's property server.tomcat.keep-alive-timeout={s}s", idle: time.Minute,
	},
	{
		name: "Tomcat", header: "apache-coyote", images: []string{"tomcat"}, variables: []string{"CATALINA_"},
		programs: []string{"catalina.sh", "org.apache.catalina.startup.Bootstrap"},
		advice:   `set keepAliveTimeout="{ms}" on the Connector in Tomcat's server.xml`, idle: 20 * time.Second,
	},
	{
		name: "Kestrel", header: "kestrel", programs: []string{"dotnet"}, images: []string{"aspnet"},
		variables: []string{"ASPNETCORE_"}, idle: 130 * time.Second,
		advice: "set options.Limits.KeepAliveTimeout = TimeSpan.FromSeconds({s}) in ConfigureKestrel",
	},
	{
		name: "nginx", header: "nginx", programs: []string{"nginx", "openresty"},
		images: []string{"nginx", "nginx-unprivileged", "openresty"}, idle: 75 * time.Second,
		advice: "set `keepalive_timeout {s}s;` in nginx's server block, in place of any that is there",
	},
	{
		name: "Apache", header: "apache", images: []string{"httpd"}, idle: 5 * time.Second,
		programs: []string{"apache2", "apachectl", "apache2ctl", "apache2-foreground", "httpd-foreground"},
		advice:   "set `KeepAliveTimeout {s}` in Apache's configuration",
	},
	{
		name: "Node.js", programs: []string{"node", "nodejs", "npm", "yarn", "pnpm"}, images: []string{"node"},
		variables: []string{"NODE_ENV", "NODE_OPTIONS"}, idle: 5 * time.Second,
		advice:  "set server.keepAliveTimeout = {ms} on Node's HTTP server, which app.listen() returns in Express",
		handler: "In Node.js, add `process.on('SIGTERM', () => server.close(() => process.exit()))`.",
	},
	{
		name: "Java", programs: []string{"java"},
		advice: "with Spring Boot, set server.tomcat.keep-alive-timeout={s}s; with Tomcat, set the Connector's " +
			"keepAliveTimeout to {ms}; with another Java server, set its idle timeout to {s} s",
	},
	{
		name: "Go", programs: []string{"go"}, images: []string{"golang"},
		variables: []string{"GOMAXPROCS", "GOMEMLIMIT", "GOGC", "GODEBUG"},
		advice:    "set IdleTimeout: {s} * time.Second on Go's http.Server",
	},
}

var wordBreaks = regexp.MustCompile(`[\s;&|"'()]+`)

// words splits the command line, with any shell script in it.
func (h ServerHints) words() []string { return wordBreaks.Split(strings.Join(h.Command, " "), -1) }

func (h ServerHints) runs(s server) bool {
	return slices.ContainsFunc(h.words(), func(word string) bool {
		return slices.Contains(s.programs, path.Base(word))
	})
}

func (h ServerHints) answersAs(s server) bool {
	header := strings.ToLower(h.Header.Get("Server"))
	if s.name == "gunicorn" && header == "uvicorn" {
		return h.runs(s) // its worker answers, and takes the timeout from it
	}
	return s.header != "" && strings.HasPrefix(header, s.header)
}

func (h ServerHints) hasImageOf(s server) bool {
	name, _, _ := strings.Cut(h.Image, "@")
	name, _, _ = strings.Cut(path.Base(name), ":")
	return slices.Contains(s.images, name)
}

func (h ServerHints) hasVariableOf(s server) bool {
	return slices.ContainsFunc(h.Env, func(v corev1.EnvVar) bool {
		return slices.ContainsFunc(s.variables, func(prefix string) bool { return strings.HasPrefix(v.Name, prefix) })
	})
}

// announcesAs knows Node by its default: it alone says "timeout=5" and does not name itself.
func (h ServerHints) announcesAs(s server) bool {
	return s.name == "Node.js" && h.Header.Get("Keep-Alive") == "timeout=5"
}

// server goes by the surest sign that there is.
func (h ServerHints) server() (server, bool) {
	if i := slices.IndexFunc(servers, h.answersAs); i >= 0 {
		return servers[i], true
	}
	if h.Header.Get("Server") != "" {
		return server{}, false // it is one that is not known here, whatever runs it
	}
	runsServer := func(s server) bool { return s.name != "Java" && h.runs(s) } // "java" says little
	for _, sign := range []func(server) bool{runsServer, h.hasVariableOf, h.hasImageOf, h.runs, h.announcesAs} {
		if i := slices.IndexFunc(servers, sign); i >= 0 {
			return servers[i], true
		}
	}
	return server{}, false
}

// HandlerAdvice says in a sentence how to make the server stop on SIGTERM, or is empty if that is not known.
func HandlerAdvice(hints ServerHints) string {
	s, _ := hints.server()
	return s.handler
}

// KeepAliveAdvice says which setting raises a server's idle timeout from measured, which may be 0, to needed.
// It is a clause in lower case, with no full stop.
func KeepAliveAdvice(hints ServerHints, measured, needed time.Duration) string {
	needed = wholeSeconds(needed)
	advice := "set the server's keep-alive (idle) timeout to {s} s"
	s, found := hints.server()
	switch {
	case found:
		advice = s.advice
	case measured > 0:
		advice = "raise the server's keep-alive (idle) timeout from " + seconds(measured) +
			" to {s} s; in Go, that is http.Server's IdleTimeout"
	}
	return strings.NewReplacer("{s}", fmt.Sprint(int64(needed.Seconds())), "{ms}", fmt.Sprint(needed.Milliseconds())).
		Replace(advice)
}
