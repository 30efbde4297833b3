package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// reportFile is one --report.
type reportFile struct{ path, format string }

// parseReportFiles tells each file's format by its extension. It refuses a path now that would otherwise fail only
// after the work is done.
func parseReportFiles(paths []string, formats map[string]string) (files []reportFile, _ error) {
	var problems []error
	for _, path := range paths {
		format, known := formats[filepath.Ext(path)]
		if !known {
			endings := slices.Sorted(maps.Keys(formats))
			last := len(endings) - 1
			problems = append(problems, fmt.Errorf("--report: %s must end in %s or %s",
				path, strings.Join(endings[:last], ", "), endings[last]))
		} else if _, err := os.Stat(filepath.Dir(path)); err != nil {
			problems = append(problems, fmt.Errorf("--report: %w", err))
		}
		files = append(files, reportFile{path, format})
	}
	return files, errors.Join(problems...)
}

// writeReports writes one result to standard output and to each file.
func writeReports(out io.Writer, format string, files []reportFile, write func(io.Writer, string) error) error {
	problems := []error{write(out, format)}
	for _, extra := range files {
		problems = append(problems, writeFile(extra.path, func(w io.Writer) error { return write(w, extra.format) }))
	}
	return errors.Join(problems...)
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
