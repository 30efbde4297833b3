# An application that writes to PostgreSQL, after a migration Job. It has no preStop
# sleep, and its liveness probe needs the database.
#
#   evenkeel drill rollout outage --dependency statefulset/database --runtime process -f examples/servers/postgres/broken.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  app.py: |
    import ctypes, http.server, signal, sys, threading

    pq = ctypes.CDLL("libpq.so.5")
    pq.PQconnectdb.restype = pq.PQexec.restype = ctypes.c_void_p
    lock, connection = threading.Lock(), None

    def query(sql):
        global connection
        with lock:
            if connection is None:
                connection = ctypes.c_void_p(pq.PQconnectdb(b"host=database user=app dbname=postgres connect_timeout=2"))
            result = ctypes.c_void_p(pq.PQexec(connection, sql))
            succeeded = pq.PQresultStatus(result) in (1, 2)
            pq.PQclear(result)
            if not succeeded:
                pq.PQfinish(connection)
                connection = None
            return succeeded

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            succeeded = self.path == "/healthz" or query(b"INSERT INTO visits DEFAULT VALUES")
            self.send_response(200 if succeeded else 503)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    signal.signal(signal.SIGTERM, lambda *arguments: sys.exit(0))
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
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: python:3.11
          command: [python3, /app/app.py]
          ports:
            - {name: http, containerPort: 8080}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            timeoutSeconds: 3
          startupProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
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
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: postgres:15
          command:
            - sh
            - -c
            - |
              PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
              until pg_isready -q; do sleep 1; done
              psql -c 'CREATE TABLE visits (id serial PRIMARY KEY, at timestamptz DEFAULT now())'
          env:
            - {name: PGHOST, value: database}
            - {name: PGUSER, value: app}
            - {name: PGDATABASE, value: postgres}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: database
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: database
spec:
  serviceName: database
  selector:
    matchLabels: {app: database}
  template:
    metadata:
      labels: {app: database}
    spec:
      securityContext: {runAsUser: 65534, runAsGroup: 65534, fsGroup: 65534}
      containers:
        - name: postgres
          image: postgres:15
          command:
            - sh
            - -ec
            - |
              PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
              if [ ! -e /data/pg/PG_VERSION ]; then
                initdb --no-sync --no-locale -U app -D /data/pg
                echo 'host all all all trust' >>/data/pg/pg_hba.conf
              fi
              chmod 700 /data/pg
              exec postgres -D /data/pg -h '*' -k /tmp -c synchronous_commit=off
          ports:
            - {name: postgres, containerPort: 5432}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          readinessProbe:
            tcpSocket: {port: postgres}
            periodSeconds: 1
          lifecycle:
            preStop: # on SIGTERM, PostgreSQL would wait for its clients to leave
              exec: {command: [sh, -c, kill -INT 1]}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: database}
---
apiVersion: v1
kind: Service
metadata:
  name: database
spec:
  selector: {app: database}
  ports:
    - {name: postgres, port: 5432}
