version: "2"
run:
  tests: true
  timeout: 30m
linters:
  default: standard
  enable: [copyloopvar, durationcheck, errorlint, misspell, nolintlint, unconvert, usestdlibvars]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    staticcheck:
      # Kubernetes' messages are reproduced to the letter, capitals and full stops included.
      checks: [all, -ST1000, -ST1003, -ST1005, -ST1020, -ST1021, -ST1022, -QF1001, -QF1008]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Clients still read and write Endpoints, so they are served.
      - linters: [staticcheck]
        text: 'SA1019: .*\.Endpoint(s|sList|Subset|Address|Port)\b'
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
