package router

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// maxLoggedField is how many bytes of each text a line keeps.
const maxLoggedField = 1024

var logLines = sync.Pool{New: func() any { return new([]byte) }}

// writeLogLine writes a JSON object. It leaves out the query, path parameters such as ;jsessionid and all headers
// but User-Agent, since they can hold credentials.
func writeLogLine(log io.Writer, x *exchange, r *http.Request, took time.Duration) {
	buffer := logLines.Get().(*[]byte)
	defer logLines.Put(buffer)

	line := append((*buffer)[:0], `{"time":"`...)
	line = appendTime(line, x.start)
	line = append(line, `","client":"`...)
	line = append(x.client.Addr.AppendTo(line), '"')
	line = appendText(line, "method", r.Method)
	line = appendText(line, "scheme", x.client.Scheme)
	line = appendText(line, "host", x.client.Host)
	path, _, _ := strings.Cut(x.path, ";")
	line = appendText(line, "path", path)
	line = appendText(line, "protocol", r.Proto)
	line = strconv.AppendInt(append(line, `,"status":`...), int64(x.status), 10)
	line = strconv.AppendInt(append(line, `,"bytes":`...), x.sent, 10)
	line = appendSeconds(append(line, `,"seconds":`...), took)
	route := x.route()
	line = appendText(line, "kind", route.Kind)
	line = appendText(line, "namespace", route.Namespace)
	line = appendText(line, "route", route.Name)
	line = appendText(line, "service", x.service())
	if x.reached != nil {
		line = appendText(line, "pod", x.reached.Pod().Name)
	}
	line = appendText(line, "revision", x.revision())
	line = appendText(line, "userAgent", r.UserAgent())
	*buffer = append(line, "}\n"...)
	_, _ = log.Write(*buffer) // a full disk must not fail requests
}

// appendTime writes milliseconds. AppendFormat is quick only for the RFC 3339 layouts, which have no fixed fraction.
func appendTime(line []byte, t time.Time) []byte {
	line = t.UTC().AppendFormat(line, time.RFC3339)
	return append(appendFraction(line[:len(line)-len("Z")], int64(t.Nanosecond())/1e6, 1000), 'Z')
}

func appendSeconds(line []byte, d time.Duration) []byte {
	const perSecond = 10_000
	ticks := int64(d.Round(time.Second/perSecond) / (time.Second / perSecond))
	return appendFraction(strconv.AppendInt(line, ticks/perSecond, 10), ticks%perSecond, perSecond)
}

// appendFraction writes a point, and part with as many digits as whole, a power of ten, has zeros.
func appendFraction(line []byte, part, whole int64) []byte {
	point := len(line)
	line = strconv.AppendInt(line, whole+part, 10)
	line[point] = '.'
	return line
}

// appendText adds a field unless it is empty. Bytes other than printable ASCII are percent-encoded, as in a URL,
// so that no client can end the line or steer the terminal of whoever reads it.
func appendText(line []byte, name, text string) []byte {
	const hex = "0123456789ABCDEF"
	if text == "" {
		return line
	}
	line = append(append(append(line, `,"`...), name...), `":"`...)
	for i := range min(len(text), maxLoggedField) {
		c := text[i]
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '%' {
			line = append(line, '%', hex[c>>4], hex[c&0xf])
		} else {
			line = append(line, c)
		}
	}
	return append(line, '"')
}
