source <(evenkeel completion bash)
