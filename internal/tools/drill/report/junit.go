package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/evenkeel-project/evenkeel/internal/textsafe"
	"github.com/evenkeel-project/evenkeel/internal/tools/drill/diagnose"
)

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
	Output   string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Skipped *junitProblem `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Type    string `xml:"type,attr,omitempty"`
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// problemOf gives the reason twice: some viewers show the attribute, and GitLab the element's text.
func problemOf(kind Verdict, reason string) *junitProblem {
	return &junitProblem{Type: string(kind), Message: textsafe.Line(reason), Text: textsafe.Block(reason)}
}

// WriteJUnit writes one test suite for each workload, with one test case for each scenario.
// An inconclusive one is an error, and an unsupported one is skipped.
func WriteJUnit(w io.Writer, r *Report) error {
	var suites []junitSuite
	for i, part := range r.Parts() {
		shown := *part
		shown.Target, shown.Notes = r.Label(part.Target, part.Namespace), slices.Concat(part.Notes, r.CommonNotes())
		if i == 0 {
			shown.Fix = r.Fix
		}
		suites = append(suites, suiteOf(&shown))
	}
	for _, workload := range r.Workloads {
		if workload.Verdict == Skipped {
			suites = append(suites, r.skippedSuite(workload))
		}
	}
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name     `xml:"testsuites"`
		Suites  []junitSuite `xml:"testsuite"`
	}{Suites: suites}, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}

// skippedSuite is an error if every workload was skipped, since a viewer shows skipped tests alone as a pass.
func (r *Report) skippedSuite(w Workload) junitSuite {
	name := r.Label(w.Target, w.Namespace)
	suite := junitSuite{Name: "evenkeel drill " + name, Tests: 1}
	test := junitCase{Name: "drill", Class: name, Time: "0.000"}
	if len(r.Scenarios) == 0 {
		suite.Errors = 1
		test.Error = problemOf(Inconclusive, nothingDrilled+": "+w.Reason)
	} else {
		suite.Skipped = 1
		test.Skipped = problemOf("", w.Reason)
	}
	suite.Cases = []junitCase{test}
	return suite
}

func suiteOf(r *Report) junitSuite {
	suite := junitSuite{Name: "evenkeel drill " + r.Target, Tests: len(r.Scenarios)}
	lines := r.outlookLines()
	if f := r.Fix; f != nil {
		change := f.Diff + f.ValuesText() + f.Patch
		lines = slices.Concat(lines, []string{f.Headline()}, f.Changes, []string{change}, f.Advice)
	}
	suite.Output = textsafe.Block(strings.Join(lines, "\n"))
	for _, s := range r.Scenarios {
		var findings []string
		for _, f := range s.Findings {
			findings = append(findings, fmt.Sprintf("%s (%s): %s", f.ID, f.Severity, f.Message))
			findings = append(append(findings, evidence(f)...), "Remedy: "+f.Remedy)
			if f.Template != "" {
				findings = append(findings, "Template: "+f.Template)
			}
		}
		took := s.Ended.Sub(s.Began) - s.Skipped.Duration()
		test := junitCase{Name: r.Title(s) + beside(s), Class: r.Target, Time: fmt.Sprintf("%.3f", took.Seconds())}
		// Many viewers show only a case's own output, so each repeats the notes on the whole drill.
		output := slices.Concat(s.Figures(), s.Notes, r.Notes, r.linesOn(s))
		if s.Verdict != Failed {
			output = append(output, findings...)
		}
		test.Output = textsafe.Block(strings.Join(output, "\n"))
		switch s.Verdict {
		case Failed:
			suite.Failures++
			first := diagnose.Finding{}
			if len(s.Findings) > 0 {
				first = s.Findings[0]
			}
			test.Failure = &junitProblem{
				Type:    string(first.ID),
				Message: textsafe.Line(first.Message),
				Text:    textsafe.Block(strings.Join(findings, "\n")),
			}
		case Inconclusive:
			suite.Errors++
			test.Error = problemOf(s.Verdict, s.Reason)
		case Unsupported, Skipped:
			suite.Skipped++
			test.Skipped = problemOf("", s.Reason)
		case Passed:
		}
		suite.Cases = append(suite.Cases, test)
	}
	return suite
}
