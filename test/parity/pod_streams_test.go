//go:build linux

package parity

import (
	"fmt"
	"os"
	"path/filepath"
)

var _ = group("streams",
	Case{Name: "logs selects lines and runs", Covers: "LOG-1", Run: func(s *Space) {
		s.Pod("p",
			`{volumes: [{name: v, emptyDir: {}}], containers: [{name: app, volumeMounts: [{name: v, mountPath: /v}]}]}`,
			`[ -e /v/ran ] || { touch /v/ran; echo first run; exit 1; }; seq 3; `+polite)
		s.awaitRestarts("p", "app", 1)
		s.started("p", "app")
		s.kubectlSays("logs p --previous", true, `^first run\n$`)
		s.kubectlSays("logs p --tail=2 --timestamps", true, `^20\S+Z 3\n20\S+Z up\n$`)
		s.kubectlSays("logs p --since=1h --limit-bytes=3", true, `^1\n2$`)
	}},
	Case{Name: "a container that has not started has no log", Covers: "LOG-1", Run: func(s *Space) {
		s.App("p", `image: "absent:1", imagePullPolicy: Never`, polite)
		s.AwaitShown("p", "ErrImageNeverPull")
		out, _ := s.Kubectl("logs", "p") // the refusal is the point
		s.Match("the refusal", out, `\(BadRequest\): container "app" in pod "p" is waiting to start: ErrImageNeverPull`)
	}},
	Case{Name: "exec has the container's environment and returns the exit code", Covers: "LOG-2", Run: func(s *Space) {
		s.App("p", `workingDir: /etc, env: [{name: A, value: b}]`, polite)
		s.AwaitReady("p")
		out, err := s.TryExec("p", "", `echo $A $PWD $HOME; exit 7`)
		Equal(s, "the output", out, "b /etc /root\n")
		s.Match("the failure", fmt.Sprint(err), "exit code 7$")
	}},
	Case{Name: "cp carries a file both ways", Covers: "LOG-2", Run: func(s *Space) {
		s.App("p", ``, polite)
		s.AwaitReady("p")
		here, content := filepath.Join(s.TempDir(), "file"), "\x00\xff\r\n"
		s.Must(os.WriteFile(here, []byte(content), 0o644))
		s.kubectlSays("cp "+here+" p:/tmp/file", true, "^$")
		s.kubectlSays("cp p:/tmp/file "+here+".back", true, "")
		back, err := os.ReadFile(here + ".back")
		s.Must(err)
		Equal(s, "the copy", string(back), content)
	}},
)
