package ingress

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
)

func expression(path, service string, annotations ...string) *networkingv1.Ingress {
	return with(object("shop.test "+path+" ImplementationSpecific "+service), annotations...)
}

func TestRewriteTarget(t *testing.T) {
	for _, tt := range []struct{ path, target, asked, want string }{
		{"/shop(/|$)(.*)", "/$2", "/shop", "/"},
		{"/shop(/|$)(.*)", "/$2", "/SHOP/a/B?c=%2F", "/a/B?c=%2F"},
		{"/shop(/|$)(.*)", "/$2", "/shop/a%20b%3Fc", "/a%20b%3Fc"},
		{"/shop(/|$)(.*)", "/$2", "/shopping", "404"},
		{"/shop(.*)", "/$1", "/shop/a", "/a"},
		{"/shop(.*)", "$1", "/shop", "/"},
		{"/shop", "/", "/shop/a", "/"},
		{"/", "/", "/a", "/a"},
		{"/v(\\d)/(.*)", "/$2_$1x", "/v3/a", "/a_3x"},
		{"/item/(.*)", "/show?id=$1", "/item/a&b?c=d", "/show?id=a%26b&c=d"},
		{"/item/(.*)", "/$1?", "/item/a?c=d", "/a"},
		{"/old/(.*)", "https://new.test/$1", "/old/a%0Ab?c=d", "302 https://new.test/a%0Ab?c=d"},
	} {
		s := (&site{}).start(t, expression(tt.path, "web", "rewrite-target="+tt.target))
		s.expect(t, map[string]string{tt.asked: tt.want})
	}
}

func TestRegularExpressionsHoldForTheWholeHost(t *testing.T) {
	s := (&site{}).start(t,
		object("shop.test /foo/bar Prefix short"), object("shop.test /foo/bar/ Prefix slash"),
		object("shop.test /foo/bar/bar Prefix literal"), object("shop.test /c++ Exact odd"),
		object("other.test /foo Prefix plain"),
		expression("/foo/bar/[A-Z0-9]{3}", "three", "use-regex=true"),
		expression("/api/(?!private)", "lookahead", "use-regex=true"))
	for url, want := range map[string]string{
		"shop.test/foo/bar": "short", "shop.test/FOO/BARN": "short", "shop.test/foo/bar/1": "slash",
		"shop.test/foo/bar/bar": "three", "shop.test/c++": "odd", "shop.test/x/foo/bar": "", "shop.test/api/x": "",
		"other.test/foo": "plain", "other.test/FOO": "", "other.test/food": "",
	} {
		got := ""
		rule := s.ingress.Table().Find(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+url, nil))
		if rule != nil {
			got = rule.Backends[0].Port.Service.Name
		}
		if got != want {
			t.Errorf("%s goes to %q, want %q", url, got, want)
		}
	}
	if !strings.HasPrefix(s.problems, `PathUnusable: path "/api/(?!private)"`) {
		t.Errorf("the problems are %q", s.problems)
	}
	guarded := expression("/api/(?!public)", "web", "use-regex=true", "whitelist-source-range=127.0.0.1")
	(&site{}).start(t, object("shop.test / Prefix web"), guarded).
		expect(t, map[string]string{"/api/x": "503", "/x": "/x"})
}

func TestRedirects(t *testing.T) {
	for _, tt := range []struct{ annotations, host, target, want string }{
		{"permanent-redirect=https://new.test", "shop.test", "/a?b", "301 https://new.test"},
		{"permanent-redirect=https://new.test$request_uri permanent-redirect-code=308", "shop.test", "/a?b",
			"308 https://new.test/a?b"},
		{"temporal-redirect=/later", "shop.test", "/", "302 /later"},
		{"temporal-redirect=/later temporal-redirect-code=200", "shop.test", "/", "302 /later"},
		{"app-root=/app", "shop.test:8080", "/?a", "302 http://shop.test:8080/app"},
		{"app-root=/app", "shop.test", "/app", "/app"},
		{"force-ssl-redirect=true", "shop.test", "/a/?b", "308 https://shop.test/a/?b"},
		{"from-to-www-redirect=true", "www.shop.test:8080", "/a?b", "308 http://shop.test:8080/a?b"},
		{"from-to-www-redirect=false", "www.shop.test", "/", "404"},
	} {
		s := (&site{}).start(t, with(object("shop.test / Prefix web"), strings.Fields(tt.annotations)...))
		if got := s.get(tt.host, tt.target); got != tt.want {
			t.Errorf("with %s, %s%s gives %s, want %s", tt.annotations, tt.host, tt.target, got, tt.want)
		}
	}
	forced := with(object("shop.test / Prefix web"), "force-ssl-redirect=true")
	(&site{}).start(t, forced).expect(t, map[string]string{"/": "/"}, "X-Forwarded-Proto: https")
	(&site{throwaway: true}).start(t, with(forced, "app-root=/app")).expect(t, map[string]string{"/": "/"})

	www := with(object("www.shop.test / Prefix web"), "from-to-www-redirect=true")
	(&site{}).start(t, www).expect(t, map[string]string{"/a": "308 http://www.shop.test/a"})
	(&site{}).start(t, www, object("shop.test / Prefix web")).expect(t, map[string]string{"/a": "/a"})
}

func TestBodySize(t *testing.T) {
	count := func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	}
	const head = "POST / HTTP/1.1\r\nHost: shop.test\r\n"
	for _, tt := range []struct {
		limit string
		size  int
		want  string
	}{{"1K", 1024, "1024"}, {"1k", 1025, "413"}, {"0", 2 << 20, "2097152"}, {"", 2 << 20, "2097152"}} {
		s := (&site{pod: count}).start(t, with(object("shop.test / Prefix web"), "proxy-body-size="+tt.limit))
		body := strings.Repeat("x", tt.size)
		for _, rest := range []string{
			fmt.Sprintf("Content-Length: %d\r\n\r\n%s", tt.size, body),
			fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", tt.size, body),
		} {
			if got, _ := s.send(head + rest); got != tt.want {
				t.Errorf("with the limit %q, %.30q gives %s, want %s", tt.limit, rest, got, tt.want)
			}
		}
	}
}

func TestReadTimeout(t *testing.T) {
	t.Parallel()
	s := &site{pod: func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stalls" {
			fmt.Fprint(w, "half")
			_ = http.NewResponseController(w).Flush()
		}
		<-r.Context().Done()
	}}
	s.start(t, with(object("shop.test / Prefix web"), "proxy-read-timeout=1"))
	s.expect(t, map[string]string{"/silent": "504", "/stalls": "half (cut short)"})
}
