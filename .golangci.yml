version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocognit
    - gocritic
    - gosec
    - intrange
    - lll
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    depguard:
      # Imports point one way: cmd, then webhook, jobs and certs, then shared, scheduling and api.
      rules:
        api:
          files: ["**/shared/api/**"]
          list-mode: strict
          allow: [$gostd, k8s.io/api/, k8s.io/apimachinery/, github.com/evenkeel-k8s/evenkeel/shared/api/]
        scheduling:
          files: ["**/shared/scheduling/**", "!$test"]
          list-mode: strict
          allow:
            - cmp$
            - container/list$
            - crypto/sha256$
            - encoding/json$
            - errors$
            - fmt$
            - hash/crc32$
            - iter$
            - maps$
            - math$
            - math/big$
            - math/bits$
            - net/netip$
            - regexp$
            - slices$
            - sort$
            - strconv$
            - strings$
            - time$
            - time/tzdata$
            - unique$
            - k8s.io/api/
            - k8s.io/apimachinery/
            - k8s.io/component-helpers/
            - k8s.io/utils/ptr$
            - github.com/evanphx/json-patch/v5$
            - github.com/go-json-experiment/json/jsontext$
            - github.com/robfig/cron/v3$ # only to parse
            - github.com/go-logr/logr$ # only for Discard, which a helper asks for
            - github.com/evenkeel-k8s/evenkeel/shared/api
            - github.com/evenkeel-k8s/evenkeel/shared/scheduling/internal/
        shared:
          files: ["**/shared/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/evenkeel-k8s/evenkeel/webhook, desc: shared is below it}
            - {pkg: github.com/evenkeel-k8s/evenkeel/jobs, desc: shared is below it}
            - {pkg: github.com/evenkeel-k8s/evenkeel/certs, desc: shared is below it}
        webhook:
          files: ["**/webhook/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/evenkeel-k8s/evenkeel/jobs, desc: siblings meet only in cmd}
            - {pkg: github.com/evenkeel-k8s/evenkeel/certs, desc: siblings meet only in cmd}
        jobs:
          files: ["**/jobs/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/evenkeel-k8s/evenkeel/webhook, desc: siblings meet only in cmd}
            - {pkg: github.com/evenkeel-k8s/evenkeel/certs, desc: siblings meet only in cmd}
            - {pkg: github.com/evenkeel-k8s/evenkeel/jobs/, desc: no job imports another}
        certs:
          files: ["**/certs/**"]
          list-mode: lax
          deny:
            - {pkg: github.com/evenkeel-k8s/evenkeel/jobs, desc: siblings meet only in cmd}
            - {pkg: github.com/evenkeel-k8s/evenkeel/webhook, desc: siblings meet only in cmd}
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)|v1\.Now|fmt\.Print.*)$
          msg: shared/scheduling has no clock and no output
    lll:
      line-length: 120
      tab-width: 4
    gocognit:
      min-complexity: 25
  exclusions:
    presets: [std-error-handling]
    rules:
      # controller-gen reads a marker only from one line.
      - source: '// \+kubebuilder:'
        linters: [lll]
      # These files hold aliases, which are documented where they are defined or say what replaces them.
      - path: ^shared/scheduling/[a-z]+\.go$
        linters: [revive]
        text: "^exported:"
      # These define and test the deprecated names.
      - path: deprecated(_test)?\.go$
        linters: [staticcheck]
        text: SA1019
      - path-except: ^shared/scheduling/
        linters: [forbidigo]
      # The harness exists to start programs and read files at paths of its own making, with random but not secret choices.
      - path: (^tests/|_test\.go$)
        linters: [gosec]
        text: G(115|204|304|404|70[0-9])

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/evenkeel-k8s/evenkeel]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
