package driver

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/evenkeel-project/evenkeel/internal/server/runtime"
)

const (
	passwd = "root:x:0:0::/root:/bin/sh\nbroken\nweb:x:33:34:Web:/var/www:/bin/false\n"
	group  = "root:x:0:\nweb:x:34:\nlogs:x:4:ann,web\n"
)

func TestIdentify(t *testing.T) {
	for name, tt := range map[string]struct {
		security runtime.Security
		want     string
	}{
		"nothing is root":        {runtime.Security{}, "{0 0 [0] /root} <nil>"},
		"a name":                 {runtime.Security{ImageUser: "web"}, "{33 34 [4 34] /var/www} <nil>"},
		"a name and a group":     {runtime.Security{ImageUser: "web:logs"}, "{33 4 [4] /var/www} <nil>"},
		"a number with no entry": {runtime.Security{ImageUser: "7"}, "{7 0 [0] /} <nil>"},
		"runAsUser wins": {
			runtime.Security{ImageUser: "nobody:nogroup", UID: new(int64(33))}, "{33 34 [4 34] /var/www} <nil>",
		},
		"strict groups": {
			runtime.Security{ImageUser: "33", GID: new(int64(9)), Groups: []int64{5}, StrictGroups: true},
			"{33 9 [5 9] /var/www} <nil>",
		},
		"an unknown name": {
			runtime.Security{ImageUser: "ann"}, `{0 0 [] } the user "ann" is not in the container's /etc/passwd`,
		},
	} {
		who, err := identify(tt.security, parseAccounts(passwd), parseAccounts(group))
		if got := fmt.Sprint(who, err); got != tt.want {
			t.Errorf("%s: got %s, want %s", name, got, tt.want)
		}
	}
}

func FuzzIdentify(f *testing.F) {
	f.Add("web:logs", passwd, group)
	f.Add("web", "web:x:1:4294967295::/:\n", "")
	f.Fuzz(func(t *testing.T, user, passwd, group string) {
		who, err := identify(runtime.Security{ImageUser: user}, parseAccounts(passwd), parseAccounts(group))
		invalid := who.uid == math.MaxUint32 || who.gid == math.MaxUint32 || !slices.Contains(who.groups, who.gid)
		if err == nil && invalid {
			t.Errorf("got %v", who)
		}
	})
}
