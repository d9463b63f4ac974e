# Run with `task`, or with Go alone: go tool -modfile=tests/tools/go.mod task NAME
version: "3"

vars:
  TOOL: go tool -modfile=tests/tools/go.mod
  CHART: charts/evenkeel

tasks:
  build:
    desc: Build the static binary into .bin/
    vars:
      VERSION:
        sh: git describe --tags --always --dirty 2>/dev/null || echo dev
    env:
      CGO_ENABLED: "0"
    cmd: go build -trimpath -ldflags "-s -w -X main.version={{.VERSION}}" -o .bin/evenkeel ./cmd/evenkeel

  image:
    desc: Make the OCI image in .dist/; `task image -- --push REGISTRY/evenkeel` pushes it instead
    cmd: go run ./cmd/release image {{.CLI_ARGS}}

  dist:
    desc: Make the binaries, the packaged chart and their checksums in .dist/; see `task dist -- --help`
    cmd: go run ./cmd/release dist {{.CLI_ARGS}}

  test:
    desc: Run the tests, with the README's command
    cmd: go test -count=1 -timeout 60m {{.CLI_ARGS}} ./...

  test:race:
    desc: Run the unit tests with the race detector
    # No other package starts a goroutine. The webhook's tests take longest, so they start first.
    cmd: >-
      go test -count=1 -short -race {{.CLI_ARGS}}
      ./webhook/... ./cmd/evenkeel ./certs ./jobs ./jobs/lbip ./shared/cluster

  test:slow:
    desc: Run the end-to-end tests, with the slow ones that `task test` leaves out
    env:
      EVENKEEL_TEST_SLOW: "1"
      EVENKEEL_TEST_CLUSTER_API: "1"
    cmd: go test -count=1 -timeout 90m ./tests/e2e {{.CLI_ARGS}}

  faults:
    desc: Inject every fault at every write, and compare 10,000 cases with the scheduler; `task test` takes a sample
    env:
      EVENKEEL_TEST_FAULTS: all
      EVENKEEL_TEST_CLUSTER_API: "1"
    cmd: go test -count=1 -timeout 360m -run '^(TestFaults|TestTheSchedulerAgrees)' ./tests/e2e {{.CLI_ARGS}}

  lint:
    desc: Run golangci-lint, which includes go vet's checks, on all code
    cmds:
      - "{{.TOOL}} golangci-lint run ./..."
      # The nested modules that have code of ours.
      - for: [tests/clusterapi, tests/dashboard]
        cmd: lint=$({{.TOOL}} -n golangci-lint) && cd {{.ITEM}} && "$lint" run ./...

  generate:
    desc: Generate the CRDs from the Go types, and the dashboard from tests/dashboard
    cmds:
      - "{{.TOOL}} controller-gen crd paths=./shared/api/... output:crd:dir={{.CHART}}/files"
      - go run -C tests/dashboard . > {{.CHART}}/dashboards/evenkeel.json

  generate:check:
    desc: Fail if a generated file or go.mod is stale
    vars:
      FRESH: .task/chart
    cmds:
      - rm -rf {{.FRESH}} && mkdir -p {{.FRESH}}/dashboards
      - task: generate
        vars: {CHART: "{{.FRESH}}"}
      - for: [files, dashboards]
        cmd: diff -ru {{.CHART}}/{{.ITEM}} {{.FRESH}}/{{.ITEM}}
      - go mod tidy -diff
      - go mod tidy -C tests/dashboard -diff

  demo:
    desc: Show Evenkeel on a real control plane; `task demo -- --keep` leaves it up
    cmd: go run ./tests/demo {{.CLI_ARGS}}

  bench:
    desc: Measure speed and memory, as ratios within one run; `task bench BENCH=Admission` runs some
    cmd: go test -run '^$' -bench {{.BENCH | default "." | shellQuote}} -benchtime 1x -timeout 180m ./tests/bench {{.CLI_ARGS}}
