# The server hangs up on the second request of every connection. That is what a proxy sees when it loses the race
# with a server's idle timeout, but it takes no luck.
#
#   evenkeel drill rollout --rate 90 --runtime process -f test/proxies/testdata/hangs-up.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  server.py: |
    import http.server, os, signal

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        answered = False

        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.answered:
                self.close_connection = True
                return
            self.answered = True
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_POST = do_GET

        def log_message(self, *arguments):
            pass

    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    http.server.ThreadingHTTPServer.request_queue_size = 128
    http.server.ThreadingHTTPServer(("", 8080), Handler).serve_forever()
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 3, maxUnavailable: 0}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: python:3.11
          command: [/usr/bin/python3, /app/server.py]
          ports:
            - {name: http, containerPort: 8080}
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
