version: v1
warmUp: 0s
