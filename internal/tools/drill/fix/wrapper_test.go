package fix

import (
	"fmt"
	"strings"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/kube/timeline"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
)

func TestAWrapperIsReplacedOnlyIfItDoesNothingElse(t *testing.T) {
	failed := failure("rollout", diagnose.SignalNotForwarded)
	failed.Scenarios[0].Pods = []timeline.Pod{{Records: []timeline.Record{{
		Kind: timeline.ChildNotSignalled, Container: "app",
		Child: &timeline.Child{Command: []string{"node", "server.js"}, Parent: []string{"npm start"}},
	}}}}
	manifests := func(command, file, content string) string {
		return inContainer(command+"workingDir: /app\nvolumeMounts: [{name: code, mountPath: /app}]\n") +
			"      volumes: [{name: code, configMap: {name: code}}]\n" +
			fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: code}\ndata: {%s: %q}\n", file, content)
	}
	inline := func(script string) string {
		return manifests(fmt.Sprintf("command: [sh, -c]\nargs: [%q]\n", script), "unused", "")
	}
	npm := func(command, scripts string) string {
		return manifests(command, "package.json", `{"scripts": {`+scripts+`}}`)
	}
	const npmStart, start, more = "command: [npm, start]\n", `"start": "node server.js"`, "does more than"
	for name, tt := range map[string]struct{ text, refusal string }{
		"a shell that waits":     {text: inline("node server.js; echo stopped")},
		"a shell that exits":     {text: inline("trap 'exit 0' TERM; node server.js & wait")},
		"npm":                    {text: npm(npmStart, start)},
		"npm as the entrypoint":  {text: npm("", start)},
		"npm behind a shell":     {text: npm("command: [sh, -c, npm run start]\n", start)},
		"a start script":         {text: manifests("command: [./run]\n", "run", "#!/bin/sh\nset -e\nnode server.js\n")},
		"set-up":                 {inline("./migrate && node server.js"), more},
		"another directory":      {inline("cd /srv; node server.js"), more},
		"an export":              {inline("export MODE=live\nnode server.js"), more},
		"a variable":             {npm(npmStart, `"start": "MODE=live node server.js"`), more},
		"an expansion":           {inline("node $MAIN; wait"), more},
		"a file made by echo":    {inline("echo on >/tmp/mode; node server.js"), more},
		"a trap that cleans up":  {inline("trap 'rm /lock' TERM; node server.js & wait"), more},
		"two children":           {inline("node worker.js & node server.js & wait"), more},
		"a prestart script":      {npm(npmStart, start+`, "prestart": "./migrate"`), "prestart"},
		"a script in the image":  {manifests("command: [/entry.sh]\n", "unused", ""), "entry.sh is not in"},
		"a package in the image": {manifests(npmStart, "unused", ""), "package.json is not in"},
	} {
		t.Run(name, func(t *testing.T) {
			got, outcome := fixFile(t, tt.text, failed)
			if tt.refusal != "" {
				mustOfferNothing(t, outcome)
				mustAdvise(t, outcome, tt.refusal, "exec")
			} else if !strings.Contains(got, `command: ["node", "server.js"]`) || strings.Contains(got, "args") {
				t.Errorf("%q\n%s", outcome.Advice, got)
			}
		})
	}
}
