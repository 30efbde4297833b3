# The consumer stops on SIGTERM and exits 0.
#
#   evenkeel drill rollout --runtime process -f examples/incidents/deaf-worker/mended.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: app
          image: evenkeel-demo:1
          command: [evenkeel, demo-server]
          args: [--on-term=drain]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
