name: evenkeel
description: Lint and drill what evenkeel.yaml names, and fail if a deploy or a node drain would lose requests or jobs.

inputs:
  settings:
    description: The settings file. Paths in the other inputs are relative to the workspace.
    default: evenkeel.yaml
  images:
    description: Archives of the images to run, as docker save writes them, one to a line.
  lint-arguments:
    description: More arguments for evenkeel lint, one to a line.
  drill-arguments:
    description: More arguments for evenkeel drill, such as --fix, one to a line.
  binary:
    description: An evenkeel that the job has installed. By default the action builds its own version.
  artifact:
    description: The name of the artifact that keeps the reports. With an empty name, none is uploaded.
    default: evenkeel

outputs:
  verdict:
    description: passed, failed or inconclusive.
    value: ${{ steps.gate.outputs.verdict }}
  reports:
    description: The directory of summary.md, lint.sarif, drill.xml, drill.html and drill.json.
    value: ${{ steps.gate.outputs.reports }}

runs:
  using: composite
  steps:
    - if: inputs.binary == ''
      uses: actions/setup-go@v6
      with:
        go-version: "1.26"
        cache: false

    # Inputs go through the environment, since an expression in `run` would become part of the script.
    - id: gate
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action/gate"'
      env:
        INPUT_SETTINGS: ${{ inputs.settings }}
        INPUT_IMAGES: ${{ inputs.images }}
        INPUT_LINT_ARGUMENTS: ${{ inputs.lint-arguments }}
        INPUT_DRILL_ARGUMENTS: ${{ inputs.drill-arguments }}
        INPUT_BINARY: ${{ inputs.binary }}

    - if: ${{ !cancelled() && inputs.artifact != '' && steps.gate.outputs.reports != '' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.gate.outputs.reports }}
