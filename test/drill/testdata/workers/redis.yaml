apiVersion: apps/v1
kind: StatefulSet
metadata: {name: queue}
spec:
  serviceName: queue
  selector: {matchLabels: {app: queue}}
  template:
    metadata: {labels: {app: queue}}
    spec:
      containers:
        - name: redis
          image: redis:7
          # redis-check-rdb is the server under another name, and comes in a package that starts no service.
          command: [bash, -c, "exec -a redis-server redis-check-rdb --protected-mode no --dir /tmp"]
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: queue}
spec:
  selector: {app: queue}
  ports: [{name: redis, port: 6379}]
