package nginx

import (
	"strings"
	"testing"
)

func TestAFaultyRoutingAnnotationIsNamedAndClosesNothing(t *testing.T) {
	for entry := range strings.FieldsSeq(`proxy-body-size=8mb proxy-body-size=-1 proxy-body-size=9999999999999g
		proxy-read-timeout=60s use-regex=yes app-root=app app-root=/ rewrite-target=/$uri rewrite-target=/$
		permanent-redirect=example.test temporal-redirect=https://$nobody`) {
		name, value, _ := strings.Cut(entry, "=")
		faults := Read(map[string]string{Prefix + name: value}).Faults
		if len(faults) != 1 || faults[0].Annotation != Prefix+name || faults[0].Closes {
			t.Errorf("%s has the faults %+v", entry, faults)
		}
	}
}

func TestSamplePath(t *testing.T) {
	for path, want := range map[string]string{
		"/shop(/|$)(.*)": "/shop/", "/?(.*)": "/", "/(.*)": "/", "/api/v[0-9]+/(.+)": "/api/v1/a", "/plain": "/plain",
		"/(cart|pay)/[A-Z]{2}$": "/cart/AA", `/a\.json`: "/a.json", "/a.json": "/a.json", "/(?!x)": "", "/a$b": "",
	} {
		if got := SamplePath(path); got != want {
			t.Errorf("%s gives %q, want %q", path, got, want)
		}
	}
}
