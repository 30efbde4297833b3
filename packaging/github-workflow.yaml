# Fails a pull request whose release has lint findings, or loses requests or jobs in a rollout or an eviction.
#
# Write evenkeel.yaml with `evenkeel init`, copy this to .github/workflows/evenkeel.yaml, and change the image's name.
name: evenkeel

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6

      # The name must be the one that the manifests use.
      - run: docker build --tag myapp:ci . && docker save --output app.tar myapp:ci

      - uses: evenkeel-project/evenkeel@main # pin a tag or a commit
        with:
          images: app.tar
          drill-arguments: --fix
