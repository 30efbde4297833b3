package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	_ "embed" // for go:embed
	"encoding/base64"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/lanes"
	"github.com/evenkeel-project/evenkeel/internal/tools/why"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	ownStyle string
	//go:embed patch.js
	patchScript string
	//go:embed page.js
	pageScript string

	script    = patchScript + pageScript
	style     = string(lanes.Style()) + ownStyle
	templates = template.Must(template.New("").Funcs(template.FuncMap{
		"style":  func() template.CSS { return template.CSS(style) },
		"script": func() template.JS { return template.JS(script) },
		"legend": lanes.Legend,
		"inert":  textsafe.Line,
		"lines":  textsafe.Block,
		"prose":  prose,
	}).Parse(markup))
	policy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; "+
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'", digest(style), digest(script))
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

var backticked = regexp.MustCompile("`([^`]+)`")

// prose escapes a sentence, and sets what it has in backticks as code.
func prose(text string) template.HTML {
	return template.HTML(backticked.ReplaceAllString(template.HTMLEscapeString(textsafe.Line(text)), "<code>$1</code>"))
}

const (
	defaultWindow = 2 * time.Minute
	longestWindow = time.Hour
	viewTimeout   = 10 * time.Second
)

// ServeHTTP takes the token from each request and sets no cookie, which a browser
// would also send to every other port of the machine, a workload's among them.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	query := r.URL.Query()
	token := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), query.Get("token"))
	switch {
	case !slices.Contains([]string{"127.0.0.1", "localhost", "::1"}, (&url.URL{Host: r.Host}).Hostname()):
		http.Error(w, "The dashboard answers only to 127.0.0.1 and localhost.", http.StatusForbidden)
	case subtle.ConstantTimeCompare([]byte(token), []byte(d.token)) != 1:
		http.Error(w, "Open the address that `evenkeel dashboard` printed, with its token.", http.StatusUnauthorized)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "The dashboard is read-only.", http.StatusMethodNotAllowed)
	case r.URL.Path == "/":
		render(w, "page", struct{ Cluster, Namespace string }{d.options.ClusterName, d.options.Namespace})
	case r.URL.Path == "/view":
		d.serveView(w, r, query)
	case r.URL.Path == "/why":
		d.serveWhy(w, r, query)
	default:
		http.NotFound(w, r)
	}
}

func (d *Dashboard) serveView(w http.ResponseWriter, r *http.Request, query url.Values) {
	window, err := time.ParseDuration(cmp.Or(query.Get("window"), defaultWindow.String()))
	if err != nil || window < time.Second || window > longestWindow {
		http.Error(w, "The window must be a duration from 1s to 1h.", http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), viewTimeout)
	defer cancel()
	var m *moment
	if query.Has("paused") {
		m, err = d.hold(ctx, query.Get("paused"))
	} else {
		m, err = d.now(ctx, window)
	}
	var v *view
	if err == nil {
		v, err = d.view(ctx, m, query.Get("filter"), window)
	}
	if err != nil {
		http.Error(w, d.advice(err), http.StatusBadGateway)
		return
	}
	render(w, "view", v)
}

func (d *Dashboard) parseQuestion(query url.Values) (ref, error) {
	namespace, object := query.Get("namespace"), query.Get("object")
	if len(validation.IsDNS1123Label(namespace)) > 0 || namespace != cmp.Or(d.options.Namespace, namespace) {
		return ref{}, fmt.Errorf("this dashboard does not show the namespace %q", namespace)
	}
	kind, name, _ := strings.Cut(object, "/")
	if _, err := why.ParseTarget(object); err != nil && kind != policyKind {
		return ref{}, err
	}
	return ref{namespace, kind, name}, nil
}

func (d *Dashboard) serveWhy(w http.ResponseWriter, r *http.Request, query url.Values) {
	asked, err := d.parseQuestion(query)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	answer, err := d.explain(r.Context(), asked, types.UID(query.Get("uid")))
	_, absent := errors.AsType[*why.NotFoundError](err)
	switch {
	case absent || errors.Is(err, errNotFound):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, d.advice(err), http.StatusBadGateway)
	default:
		render(w, "why", answer)
	}
}

func render[T any](w http.ResponseWriter, name string, data T) {
	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, name, data); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = page.WriteTo(w) // the browser may have left
}
