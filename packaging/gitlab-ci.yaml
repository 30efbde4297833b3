# A GitLab job that lints and drills what evenkeel.yaml names. Its runner needs `privileged = true`.
#
# Copy this to ci/evenkeel.yaml, and add to .gitlab-ci.yml:
#
#   include: ci/evenkeel.yaml
#   evenkeel:
#     extends: .evenkeel
#     variables:
#       EVENKEEL_URL: https://example.com/evenkeel_linux_amd64.tar.gz
#       EVENKEEL_SHA256: the checksum of that archive
.evenkeel:
  image: alpine:3.22
  variables:
    EVENKEEL_SETTINGS: evenkeel.yaml
    # The archive of an image that an earlier job built, if the settings do not name it.
    EVENKEEL_IMAGE: ""
  before_script:
    - apk add --no-cache ca-certificates curl git helm runc
  script:
    - |
      bin=$(mktemp -d)
      curl --fail --silent --show-error --location --output "$bin/archive" "${EVENKEEL_URL:?}"
      echo "${EVENKEEL_SHA256:?}  $bin/archive" | sha256sum -c
      tar -xzf "$bin/archive" -C "$bin" evenkeel
      export PATH="$bin:$PATH"
    - evenkeel doctor
    - |
      mkdir -p evenkeel-reports
      status=0
      evenkeel lint --settings "$EVENKEEL_SETTINGS" --report evenkeel-reports/lint.md || status=$?
      evenkeel drill --settings "$EVENKEEL_SETTINGS" ${EVENKEEL_IMAGE:+--image "$EVENKEEL_IMAGE"} \
        --report evenkeel-reports/drill.md --report evenkeel-reports/drill.xml \
        --report evenkeel-reports/drill.html || status=$?
      exit "$status"
  artifacts:
    when: always
    paths: [evenkeel-reports]
    reports:
      junit: evenkeel-reports/drill.xml
