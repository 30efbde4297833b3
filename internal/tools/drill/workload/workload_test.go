package workload

import "testing"

func TestParseRef(t *testing.T) {
	for text, want := range map[string]string{
		"deploy/web":           "deployment/web",
		"Deployments.apps/web": "deployment/web",
		"sts/db":               "statefulset/db",
		"ds/log":               "daemonset/log",
		"svc/web":              "service/web",
		"web":                  "", "pod/web": "", "deployment/": "",
	} {
		ref, err := ParseRef(text)
		misread := err == nil && ref.String() != want
		if (err == nil) != (want != "") || misread {
			t.Errorf("%q gave %s, %v", text, ref, err)
		}
	}
}

func FuzzParseRef(f *testing.F) {
	f.Add("deploy/web")
	f.Add("sts.apps//")
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := ParseRef(text)
		if err != nil || text == "" {
			return
		}
		if again, err := ParseRef(ref.String()); err != nil || again != ref {
			t.Errorf("%q gave %s, which reads as %s, %v", text, ref, again, err)
		}
	})
}
