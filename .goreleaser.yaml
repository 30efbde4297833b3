version: 2
project_name: evenkeel

before:
  hooks:
    # The load agents, which the tag release embeds, and the notices.
    - go run ./packaging/prepare v{{ .Version }}

# With EVENKEEL_ONLY_AMD64 set, only Linux on amd64 is built, which is all that test/vm needs.
builds:
  - &build
    id: linux-amd64
    targets: [linux_amd64]
    main: ./cmd/evenkeel
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    tags: [release]
    ldflags: ["-s -w -X github.com/evenkeel-project/evenkeel/internal/version.Release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: linux-arm64
    targets: [linux_arm64]
    skip: '{{ isEnvSet "EVENKEEL_ONLY_AMD64" }}'
  # The commands that need Linux leave themselves out of these.
  - <<: *build
    id: clients
    targets: [darwin_arm64, darwin_amd64, windows_amd64]
    skip: '{{ isEnvSet "EVENKEEL_ONLY_AMD64" }}'

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files: [README*, docs/*, {src: packaging/THIRD-PARTY-NOTICES.txt, strip_parent: true}]

nfpms:
  - ids: [linux-amd64, linux-arm64]
    formats: [deb]
    section: admin
    priority: optional
    maintainer: The evenkeel project
    description: |-
      run Kubernetes manifests on one machine, and prove that they stay up
      One binary with the Kubernetes API and pod life cycle, and drills that count
      the requests that a workload loses in a rollout, an eviction or an outage.
    recommends: [runc | crun, uidmap, ca-certificates, dbus-user-session]
    contents:
      - {src: packaging/evenkeel.service, dst: /usr/lib/systemd/system/evenkeel.service}
      - {src: packaging/evenkeel.default, dst: /etc/default/evenkeel, type: config}
      - {src: packaging/evenkeel.apparmor, dst: /usr/share/evenkeel/evenkeel.apparmor}
      - {src: packaging/github-workflow.yaml, dst: /usr/share/evenkeel/github-workflow.yaml}
      - {src: packaging/gitlab-ci.yaml, dst: /usr/share/evenkeel/gitlab-ci.yaml}
      - {src: packaging/completions/evenkeel.bash, dst: /usr/share/bash-completion/completions/evenkeel}
      - {src: packaging/completions/evenkeel.fish, dst: /usr/share/fish/vendor_completions.d/evenkeel.fish}
      - {src: packaging/completions/evenkeel.zsh, dst: /usr/share/zsh/vendor-completions/_evenkeel}
      - {src: packaging/THIRD-PARTY-NOTICES.txt, dst: /usr/share/doc/evenkeel/THIRD-PARTY-NOTICES.txt}
      - {src: docs/*, dst: /usr/share/doc/evenkeel/}
    scripts:
      postinstall: packaging/deb/postinst
      preremove: packaging/deb/prerm
      postremove: packaging/deb/postrm

checksum:
  name_template: checksums.txt

snapshot:
  version_template: "{{ incpatch .Version }}-dev.{{ .CommitTimestamp }}+{{ .ShortCommit }}"
