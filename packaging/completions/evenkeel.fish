evenkeel completion fish | source
