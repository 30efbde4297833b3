# The server exits on SIGTERM, with requests in flight on the connections that clients
# keep open.
#
#   evenkeel drill rollout --runtime process -f examples/servers/node/broken.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  server.js: |
    require('http').createServer((request, response) => {
      setTimeout(() => response.end('ok\n'), 400);
    }).listen(8080);

    process.on('SIGTERM', () => process.exit(0));
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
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
          image: node:20
          command: [node, /app/server.js]
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          readinessProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 1
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            - {name: app, mountPath: /app}
      volumes:
        - name: app
          configMap: {name: web}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
