# After SIGTERM the server answers "Connection: close" for 2 s, and then finishes what is
# in flight.
#
#   evenkeel drill rollout --runtime process -f examples/servers/node/mended.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  server.js: |
    let stopping = false;
    const server = require('http').createServer((request, response) => {
      setTimeout(() => {
        if (stopping) response.setHeader('Connection', 'close');
        response.end('ok\n');
      }, 400);
    }).listen(8080);

    process.on('SIGTERM', () => {
      stopping = true;
      setTimeout(() => server.close(() => process.exit(0)), 2000);
    });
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
