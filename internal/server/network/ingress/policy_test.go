package ingress

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/evenkeel-project/evenkeel/internal/kube/support"
)

var (
	users = map[string]map[string][]byte{
		"file": {"auth": []byte("ann:{PLAIN}secret\n")}, "map": {"ann": []byte("{PLAIN}secret\n")},
		"bare": {"auth": []byte("ann:secret")},
	}
	password = []string{"auth-type=basic", "auth-secret=file"}
)

func login(credentials string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func from(address string) string { return "X-Forwarded-For: " + address }

func admin(annotations ...string) *networkingv1.Ingress {
	return with(object("shop.test /admin Prefix web"), annotations...)
}

func TestBasicAuth(t *testing.T) {
	for _, secret := range [][]string{{"auth-secret=file"}, {"auth-secret=map", "auth-secret-type=auth-map"}} {
		s := &site{secrets: users, pod: func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, "page", r.Header.Get("Authorization"))
		}}
		s.start(t, with(admin("auth-type=basic", `auth-realm=The "back" office`), secret...))
		s.expect(t, map[string]string{"/admin": "page"}, login("ann:secret"))
		s.expect(t, map[string]string{"/admin": "401"}, login("ann:guess"))
		_, header := s.send(requestFor("shop.test", "/admin"))
		if got := header.Get("Www-Authenticate"); got != `Basic realm="The \"back\" office"` {
			t.Errorf("the challenge is %s", got)
		}
	}
}

func TestNoSpellingOfAPathGetsPastAnEnforcedRule(t *testing.T) {
	for name, others := range map[string][]*networkingv1.Ingress{
		"plain paths":         {object("shop.test / Prefix web")},
		"an older open twin":  {object("shop.test / Prefix web"), admin()},
		"a longer expression": {with(object("shop.test /(x|)(.*) ImplementationSpecific web"), "use-regex=true")},
	} {
		s := (&site{secrets: users}).start(t, append(others, admin(password...))...)
		for target := range strings.FieldsSeq(spellingsOfAdmin + " /ADMIN /Admin/x") {
			if got := s.get("shop.test", target); got != "401" && got != "400" {
				t.Errorf("beside %s, %s gives %s", name, target, got)
			}
		}
		s.expect(t, map[string]string{"/": "/", "/shop": "/shop"})
		s.expect(t, map[string]string{"/admin/x": "/admin/x", "/ADMIN": "/ADMIN"}, login("ann:secret"))
	}
	wildcard := with(object("*.test /admin Prefix web"), password...)
	s := (&site{secrets: users}).start(t, object("shop.test / Prefix web"), wildcard)
	s.expect(t, map[string]string{"/": "/", "/admin": "401", "/Admin": "401"})
}

func TestARewriteIsNoWayRoundAnAccessRule(t *testing.T) {
	s := (&site{secrets: users}).start(t, admin(password...),
		with(object("shop.test /app/(.*) ImplementationSpecific web"), "rewrite-target=/$1"),
		with(object("shop.test /other/(.*) ImplementationSpecific other"), "rewrite-target=/$1"),
		with(object("shop.test /hooks/(.*) ImplementationSpecific web"), "rewrite-target=/admin/hooks/$1"),
		with(object("shop.test /files(.*) ImplementationSpecific web"), "rewrite-target=/static/$1"))
	s.expect(t, map[string]string{
		"/app/x": "/x", "/app/admin": "401", "/app/ADMIN/x": "401", "/app/admin;x": "401", "/app/%2561dmin": "401",
		"/other/admin": "/admin", "/hooks/paid": "/admin/hooks/paid",
		"/files../admin": "400", "/files..%5cadmin": "400", "/files%252e%252e/x": "400", "/hooks/..;/users": "400",
	})
	s.expect(t, map[string]string{"/app/admin": "/admin"}, login("ann:secret"))
}

func TestSourceRangesAndSatisfy(t *testing.T) {
	const office, thief, home = "192.0.2.7", "192.0.2.66", "198.51.100.1"
	allow, deny := "whitelist-source-range=192.0.2.0/24, 2001:db8::/32", "denylist-source-range="+thief
	for _, tt := range []struct {
		rules []string
		// want is for office, thief and home, each without and with the password.
		want string
	}{
		{[]string{allow}, "ok ok ok ok 403 403"},
		{[]string{"allowlist-source-range=" + home}, "403 403 403 403 ok ok"},
		{[]string{deny}, "ok ok 403 403 ok ok"},
		{[]string{allow, deny}, "ok ok 403 403 403 403"},
		{[]string{allow, deny, "satisfy=any"}, "ok ok 403 403 403 403"},
		{append([]string{allow, deny}, password...), "401 ok 403 403 403 403"},
		{append([]string{allow, deny, "satisfy=any"}, password...), "ok ok 401 ok 401 ok"},
		{append([]string{deny, "satisfy=any"}, password...), "401 ok 401 ok 401 ok"},
	} {
		s := (&site{secrets: users}).start(t, admin(tt.rules...))
		var got []string
		for _, client := range []string{office, thief, home} {
			got = append(got, s.get("shop.test", "/admin", from(client)),
				s.get("shop.test", "/admin", from(client), login("ann:secret")))
		}
		if got := strings.ReplaceAll(strings.Join(got, " "), "/admin", "ok"); got != tt.want {
			t.Errorf("%q gives %s, want %s", tt.rules, got, tt.want)
		}
	}
	s := (&site{}).start(t, admin(allow))
	s.expect(t, map[string]string{"/admin": "/admin"}, from("2001:db8::1"))
	s.expect(t, map[string]string{"/admin": "403"}, from(office+", "+home))
	(&site{}).start(t, admin(deny)).expect(t, map[string]string{"/admin": "403"}, from("unknown"))
}

// gatekeeper answers with the status in the request's cookie.
func gatekeeper(w http.ResponseWriter, r *http.Request) {
	status := http.StatusUnauthorized
	_, _ = fmt.Sscan(r.Header.Get("Cookie"), &status)
	w.Header().Set("X-User", "ann")
	w.Header().Set("X-Private", "for nobody")
	w.Header().Set("Set-Cookie", "session=new")
	w.Header().Set("X-Asked", fmt.Sprint(r.Method, " ", r.Host, r.RequestURI, " ", r.ContentLength, " ",
		r.Header["X-Original-Url"], r.Header["X-Original-Method"], r.Header["X-Auth-Request-Redirect"],
		r.Header["X-Real-Ip"], r.Header["X-Team"]))
	w.WriteHeader(status)
}

func echoHeaders(names ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, name := range names {
			fmt.Fprint(w, r.Header[name])
		}
	}
}

func TestExternalAuth(t *testing.T) {
	const url = "auth-url=http://auth.example.test/check"
	s := &site{auth: gatekeeper, pod: echoHeaders("X-User", "X-Role", "X_role", "X-Private")}
	s.start(t, admin(url, "auth-response-headers=x-user, X-Role"))
	for cookie, want := range map[string]string{
		"200": "[ann][][][]", "204": "[ann][][][]", "401": "401", "403": "403",
		"302": "500", "404": "500", "503": "500",
	} {
		s.expect(t, map[string]string{"/admin": want}, "Cookie: "+cookie,
			"X-User: root", "X-Role: root", "X_Role: root", "Connection: X-User")
	}
	if _, header := s.send(requestFor("shop.test", "/admin", "Cookie: 200")); header.Get("Set-Cookie") == "" {
		t.Error("the service's cookie did not reach the client")
	}
	s.expect(t, map[string]string{"/admin": "500"}, "Cookie: 200", "X-Evenkeel-Auth-Check: 1")

	s = &site{auth: gatekeeper, pod: echoHeaders("X-User")}
	s.start(t, admin(url, "auth-response-headers=X-User", "satisfy=any", "whitelist-source-range=192.0.2.7"))
	s.expect(t, map[string]string{"/admin": "[]"}, from("192.0.2.7"), "X-User: root")
	s.expect(t, map[string]string{"/admin": "[ann]"}, "Cookie: 200")
	s.expect(t, map[string]string{"/admin": "401"})

	(&site{}).start(t, admin("auth-url=http://down.example.test")).expect(t, map[string]string{"/admin": "500"})
}

func TestWhatTheAuthServiceIsAsked(t *testing.T) {
	s := &site{auth: gatekeeper, pod: echoHeaders("X-Asked"), headers: map[string]string{"X-Team": "of $host"}}
	s.start(t, admin("auth-url=http://$host/check?for=$escaped_request_uri", "auth-method=HEAD",
		"auth-response-headers=X-Asked", "auth-proxy-set-headers=extra"))
	got, _ := s.send("PUT /admin?a=b HTTP/1.1\r\nHost: shop.test\r\nCookie: 200\r\nX-Original-Url: /\r\n" +
		from("192.0.2.7") + "\r\nContent-Length: 2\r\n\r\nhi")
	want := "[HEAD shop.test/check?for=%2Fadmin%3Fa%3Db 0 " +
		"[http://shop.test/admin?a=b] [PUT] [/admin?a=b] [192.0.2.7] [of shop.test]]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSignIn(t *testing.T) {
	for signIn, want := range map[string]string{
		"https://login.test/start":                    "https://login.test/start?rd=http://shop.test%2Fadmin%3Fa%3Db",
		"https://login.test/?app=1":                   "https://login.test/?app=1&rd=http://shop.test%2Fadmin%3Fa%3Db",
		"https://$host/start?rd=$escaped_request_uri": "https://shop.test/start?rd=%2Fadmin%3Fa%3Db",
	} {
		s := (&site{auth: gatekeeper}).start(t, admin("auth-url=http://auth.test", "auth-signin="+signIn))
		s.expect(t, map[string]string{"/admin?a=b": "302 " + want})
		s.expect(t, map[string]string{"/admin": "403"}, "Cookie: 403")
	}
}

func TestWhereTheAuthServiceIsLookedFor(t *testing.T) {
	c := newCompiler((&site{}).cluster(t), nil, nil)
	c.hostNames["shop.test"] = true
	for host, want := range map[string]string{
		"":                           "10.244.0.1 true",
		"shop.test":                  "10.244.0.1 true",
		"auth:4180":                  "auth.own.svc.cluster.local:4180 true",
		"auth.sso":                   "auth.sso.svc.cluster.local true",
		"nobody.sso.svc":             "nobody.sso.svc.cluster.local true",
		"nobody.x.svc.cluster.local": "nobody.x.svc.cluster.local true",
		"nobody.example.test:8443":   "nobody.example.test:8443 false",
	} {
		name, port, _ := strings.Cut(host, ":")
		if address, inside := c.locate("own", name, port); fmt.Sprint(address, " ", inside) != want {
			t.Errorf("%q is at %s %t, want %s", host, address, inside, want)
		}
	}
}

func TestABrokenAccessRuleClosesTheDoorAndSaysWhy(t *testing.T) {
	for rules, reason := range map[string]string{
		"auth-type=basic":                                       "needs auth-secret",
		"auth-secret=file":                                      "needs auth-type",
		"auth-type=digest auth-secret=file":                     `is not "basic"`,
		"auth-type=basic auth-secret=gone":                      "does not exist",
		"auth-type=basic auth-secret=map":                       `no key "auth"`,
		"auth-type=basic auth-secret=bare":                      "no user with a hash",
		"auth-type=basic auth-secret=other/file":                "another namespace",
		"auth-type=basic auth-secret=file auth-secret-type=map": "auth-map",
		"auth-type=basic auth-secret=file satisfy=some":         `neither "any"`,
		"auth-type=basic auth-secret=file auth-snippet=deny":    "does not enforce",
		"whitelist-source-range=127.0.0.1,10.0.0.0/33":          "10.0.0.0/33",
		"whitelist-source-range=,":                              "lists no address",
		"whitelist-source-range=::1 allowlist-source-range=::2": "differs",
		"denylist-source-range=thief":                           "not an address",
		"auth-url=auth/check":                                   "not a URL",
		"auth-url=http://$http_x_auth/check":                    "not a URL",
		"auth-url=http://auth.$host/check":                      "not a URL",
		"auth-url=http://auth/$remote_user":                     "$remote_user",
		"auth-url=http://auth auth-proxy-set-headers=gone":      "does not exist",
		"auth-url=http://auth auth-signin=login":                "not a URL",
		"auth-signin=https://login.test":                        "needs auth-url",
	} {
		guard := admin(strings.Fields(rules)...)
		s := (&site{secrets: users, auth: gatekeeper}).start(t, object("shop.test / Prefix web"), guard)
		s.expect(t, map[string]string{"/admin": "503", "/": "/"}, login("ann:secret"), "Cookie: 200")
		if !strings.Contains(s.problems, reason) || !strings.Contains(s.problems, support.AccessRuleNotEnforced) {
			t.Errorf("%s has the problems %q, want %q", rules, s.problems, reason)
		}
	}
}

func TestWhoIsLetPastAccessRules(t *testing.T) {
	guard := admin("whitelist-source-range=192.0.2.7", "auth-type=basic", "auth-secret=gone")
	(&site{throwaway: true}).start(t, guard).expect(t, map[string]string{"/admin": "/admin"})
	guard.Annotations[support.IgnoreAccessRules] = "true"
	(&site{}).start(t, guard).expect(t, map[string]string{"/admin": "/admin"})
}
