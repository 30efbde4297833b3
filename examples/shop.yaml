# A small site for the guide "Run production on a server": two HTTPS hosts, a closed /admin,
# a database that only the shop reaches, and releases that undo themselves.
#
#   evenkeel up --runtime process -f examples/shop.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels: {app: shop}
  annotations:
    evenkeel/rollback-on-failure: "true"
spec:
  replicas: 4
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: app
          image: evenkeel-demo:1
          command: [evenkeel, demo-server]
          args: [--version=v1, --dependency=tcp://db:5432]
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app: shop}
  ports:
    - {port: 80, targetPort: 8080, appProtocol: http}
---
# The blog knows the database's address too, and the NetworkPolicy below keeps it out.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blog
spec:
  selector:
    matchLabels: {app: blog}
  template:
    metadata:
      labels: {app: blog}
    spec:
      containers:
        - name: app
          image: evenkeel-demo:1
          command: [evenkeel, demo-server]
          args: [--version=v1, --dependency=tcp://db:5432]
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
            periodSeconds: 2
            timeoutSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: blog
spec:
  selector: {app: blog}
  ports:
    - {port: 80, targetPort: 8080, appProtocol: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: db
spec:
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: db
          image: evenkeel-demo:1
          command: [evenkeel, demo-server]
          args: [--echo-port=5432]
          readinessProbe:
            tcpSocket: {port: 5432}
            periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  selector: {app: db}
  ports:
    - {port: 5432}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: db
spec:
  podSelector:
    matchLabels: {app: db}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: shop}
      ports:
        - port: 5432
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
spec:
  tls:
    - {hosts: [shop.example.com], secretName: shop-tls}
    - {hosts: [blog.example.com], secretName: blog-tls}
  rules:
    - host: shop.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}
    - host: blog.example.com
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: blog, port: {number: 80}}}}
---
# An access rule holds for a whole Ingress, so /admin has one of its own.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: admin
  annotations:
    nginx.ingress.kubernetes.io/whitelist-source-range: 192.0.2.0/24 # the office
spec:
  rules:
    - host: shop.example.com
      http:
        paths:
          - {path: /admin, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}
