# Fails a pull request whose manifests have lint findings, or whose image loses requests in a
# rollout or an eviction.
#
# Copy this to .github/workflows/evenkeel.yaml, change IMAGE and MANIFESTS, and set the repository
# variables EVENKEEL_DEB_URL and EVENKEEL_DEB_SHA256 to a package of evenkeel for amd64.
name: evenkeel

on: pull_request

permissions:
  contents: read

env:
  IMAGE: myapp:dev # exactly as the manifests name it
  MANIFESTS: manifests/

jobs:
  drill:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4

      - name: Install evenkeel
        env:
          URL: ${{ vars.EVENKEEL_DEB_URL }}
          SHA256: ${{ vars.EVENKEEL_DEB_SHA256 }}
        run: |
          curl --fail --silent --show-error --location --output "$RUNNER_TEMP/evenkeel.deb" "$URL"
          echo "$SHA256  $RUNNER_TEMP/evenkeel.deb" | sha256sum --check
          sudo dpkg --install "$RUNNER_TEMP/evenkeel.deb"

      - name: Lint the manifests
        run: evenkeel lint "$MANIFESTS"

      - name: Build the image
        run: |
          docker build --tag "$IMAGE" .
          docker save --output "$RUNNER_TEMP/image.tar" "$IMAGE"

      # The scope is a cgroup of evenkeel's own, without which limits are not enforced.
      - name: Drill the image
        run: |
          sudo systemd-run --quiet --scope --property Delegate=yes \
            evenkeel drill -f "$MANIFESTS" --image "$RUNNER_TEMP/image.tar" --report drill.html --report drill.xml

      - name: Keep the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: drill
          path: |
            drill.html
            drill.xml
          if-no-files-found: ignore
