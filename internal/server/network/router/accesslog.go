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
	line = x.start.UTC().AppendFormat(line, "2006-01-02T15:04:05.000Z")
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
	line = strconv.AppendFloat(append(line, `,"seconds":`...), took.Seconds(), 'f', 4, 64)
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
