package trafficpath

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Idle is a server's idle timeout, as far as its manifest shows it.
type Idle struct {
	Server  string
	Timeout time.Duration
	// Sure is false for a default that the application's code or files may change.
	Sure bool
}

// Idle reports false if the server keeps no connections, never closes them, or cannot be told.
func (h ServerHints) Idle() (Idle, bool) {
	s, found := h.server()
	if !found {
		return Idle{}, false
	}
	idle := Idle{Server: s.name, Timeout: s.idle}
	var setting string
	switch s.name {
	case "gunicorn":
		h.Command = slices.Concat([]string{h.variable("GUNICORN_CMD_ARGS")}, h.Command)
		if !h.gunicornKeepsConnections() {
			return Idle{}, false
		}
		setting = h.flag("--keep-alive")
		idle.Sure = h.runs(s) && h.flag("-c", "--config") == ""
	case "uvicorn":
		setting = cmp.Or(h.flag("--timeout-keep-alive"), h.variable("UVICORN_TIMEOUT_KEEP_ALIVE"))
		idle.Sure = h.runs(s)
	case "Puma":
		setting = h.variable("PUMA_PERSISTENT_TIMEOUT")
	case "Spring Boot":
		setting = h.springKeepAlive()
	}
	if setting != "" {
		timeout, err := parseDuration(setting)
		idle.Timeout, idle.Sure = timeout, err == nil
	}
	return idle, idle.Timeout > 0
}

// gunicornKeepsConnections is false for the default worker, which closes each connection after one answer.
func (h ServerHints) gunicornKeepsConnections() bool {
	worker, threads := h.flag("-k", "--worker-class"), h.flag("--threads")
	if worker != "" && worker != "sync" {
		return true
	}
	return threads != "" && threads != "1"
}

func (h ServerHints) springKeepAlive() string {
	setting := cmp.Or(h.flag("--server.tomcat.keep-alive-timeout", "-Dserver.tomcat.keep-alive-timeout"),
		h.variable("SERVER_TOMCAT_KEEPALIVETIMEOUT"), h.variable("SERVER_TOMCAT_KEEP_ALIVE_TIMEOUT"))
	if setting != "" && strings.Trim(setting, "0123456789") == "" {
		return setting + "ms"
	}
	return setting
}

// flag returns the last value of a flag, or "".
func (h ServerHints) flag(names ...string) (value string) {
	words := h.words()
	// The -c of a shell is not the server's.
	if i := slices.Index(words, "-c"); i > 0 && strings.HasSuffix(words[i-1], "sh") {
		words = slices.Delete(words, i, i+1)
	}
	for i, word := range words {
		name, attached, isAttached := strings.Cut(word, "=")
		switch {
		case !slices.Contains(names, name):
		case isAttached:
			value = attached
		case i+1 < len(words):
			value = words[i+1]
		}
	}
	return value
}

// variable returns a variable's value, or "?" if it comes from elsewhere.
func (h ServerHints) variable(name string) (value string) {
	for _, v := range h.Env {
		if v.Name == name && v.ValueFrom != nil {
			value = "?"
		} else if v.Name == name {
			value = v.Value
		}
	}
	return value
}
