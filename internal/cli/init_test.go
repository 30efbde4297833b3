package cli

import "testing"

func TestInitWritesSettingsThatLintAndDrillRead(t *testing.T) {
	t.Chdir(t.TempDir())
	expect(t, "init", 2, "found no chart")
	save(t, "app.yaml", served("web", ""))
	expect(t, "init", 0, "Wrote evenkeel.yaml for app.yaml.", "deployment/web: GET / is a guess")
	expect(t, "lint", 0, "2 objects checked")

	// A variable that is missing stops a drill before any cluster starts.
	const edited = "manifests: [app.yaml]\nworkloads: {deployment/web: {requests: [{body: '${EVENKEEL_UNSET}'}]}}\n"
	save(t, "evenkeel.yaml", edited)
	expect(t, "init", 2, "evenkeel.yaml is there already")
	expect(t, "drill", 2, "evenkeel.yaml:2: ", "no value for EVENKEEL_UNSET")
	expect(t, "init --schema", 0, `"$schema"`, `"standIns"`)
}
