replicas: 2
# How long a pod keeps serving before it gets SIGTERM.
preStopSeconds: 0
