# The server closes its port on SIGTERM and lives on, so it refuses connections for longer than any proxy tries.
# With two replicas, a third try always finds a new pod.
#
#   evenkeel drill rollout --runtime process -f test/proxies/testdata/refuses.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: evenkeel-demo:1
          command: [evenkeel, demo-server]
          args: [--on-term=drain, --exit-delay=7s]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            timeoutSeconds: 3
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
