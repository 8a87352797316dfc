version: "2"
run:
  build-tags: [peers, long]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errchkjson
    - errorlint
    - gocritic
    - intrange
    - modernize
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Where a Close can lose data, its error is returned; the rest are reads.
      exclude-functions:
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (*os.File).Close
        - (*database/sql.Rows).Close
        - (net.Conn).Close
        - (net.Listener).Close
    nolintlint:
      require-explanation: true
      require-specific: true
formatters:
  enable: [gci, gofumpt]
  settings:
    # The module's name has no dot, so its packages would pass for standard ones.
    gci:
      sections: [standard, default, localmodule]
    gofumpt:
      module-path: gatehouse
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
