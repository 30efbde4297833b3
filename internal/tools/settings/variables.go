package settings

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/evenkeel-project/evenkeel/internal/tools/drill/load"
)

// No error in this file quotes a value, since any may be a credential.

// template is text in which ${NAME} stands for a variable of the environment, and $${ for ${.
type template string

var reference = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*\})?`)

func (*template) schema() *Schema { return &Schema{Type: types{"string", "number", "boolean"}} }

func (t *template) parse(text string) error {
	for _, found := range reference.FindAllString(text, -1) {
		if found == "${" {
			return errors.New("write a variable as ${NAME}, with letters, digits and underscores; $${ sends ${ itself")
		}
	}
	*t = template(text)
	return nil
}

// variables reads the environment, and remembers the values so that reports can hide them.
type variables struct {
	getenv func(name string) string
	used   []string
}

// expand takes an empty variable for a missing one, since that is how CI passes on a secret that it withholds.
func (v *variables) expand(t template, escape func(string) string) (string, error) {
	var missing []string
	expanded := reference.ReplaceAllStringFunc(string(t), func(found string) string {
		if found == "$${" {
			return "${"
		}
		name := found[len("${") : len(found)-len("}")]
		value := v.getenv(name)
		if value == "" {
			missing = append(missing, name)
		}
		v.used = append(v.used, value, escape(value))
		return escape(value)
	})
	if len(missing) > 0 {
		return "", fmt.Errorf("the environment has no value for %s; export it", strings.Join(missing, " or "))
	}
	return expanded, nil
}

func verbatim(text string) string { return text }

type requestPath template

func (*requestPath) schema() *Schema { return &Schema{Type: types{"string"}, Pattern: "^/"} }

func (p *requestPath) parse(text string) error {
	path, _, _ := strings.Cut(text, "?")
	if strings.Contains(path, "${") {
		return errors.New("reports show the path, so a variable may stand only in the query, a header or the body")
	}
	if text == "" || !load.ValidPath(text) || strings.ContainsAny(text, " #") {
		return errors.New("give a path such as /orders?id=1, with %20 for a space and %23 for #")
	}
	return (*template)(p).parse(text)
}

func (v *variables) expandPath(path requestPath) (string, error) {
	return v.expand(template(path), url.QueryEscape)
}

// headerName is in its canonical form, so that two spellings of one name are seen to be the same key.
type headerName string

func (*headerName) schema() *Schema { return &Schema{Type: types{"string"}, MinLength: 1} }

func (n *headerName) parse(text string) error {
	if !httpguts.ValidHeaderFieldName(text) {
		return errors.New("a header's name has no spaces or colons; write each header as Name: value")
	}
	*n = headerName(http.CanonicalHeaderKey(text))
	return nil
}

type headerValue template

func (*headerValue) schema() *Schema { return new(template).schema() }

func (h *headerValue) parse(text string) error {
	text = strings.TrimSpace(text)
	if !httpguts.ValidHeaderFieldValue(text) {
		return errors.New("a header's value must be one line of text")
	}
	return (*template)(h).parse(text)
}

// expandHeader trims each variable, since a token that was read from a file often ends with a newline.
func (v *variables) expandHeader(value headerValue) (string, error) {
	expanded, err := v.expand(template(value), strings.TrimSpace)
	if err == nil && !httpguts.ValidHeaderFieldValue(expanded) {
		return "", errors.New("a variable in this header holds a line break or a control character")
	}
	return expanded, err
}
