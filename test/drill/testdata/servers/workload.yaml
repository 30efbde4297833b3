# The test fills in the command, and makes the ConfigMap from a server's directory.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: v1
kind: Service
metadata:
  name: web
  namespace: shop
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: web:1
          command: [COMMAND]
          workingDir: /app
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 1
            timeoutSeconds: 3
          volumeMounts:
            - {name: app, mountPath: /app}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: app
          configMap: {name: web}
        - name: scratch
          emptyDir: {}
