apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 2, maxUnavailable: 0}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      containers:
        - name: app
          image: shop:{{ .Values.version }}
          command: [evenkeel, demo-server, --on-term=exit]
          args:
            - --version={{ .Values.version }}
            - --warm-up={{ .Values.warmUp }}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            timeoutSeconds: 10
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    app: {{ .Release.Name }}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: shop.example.com/v1
kind: Banner
metadata:
  name: {{ .Release.Name }}
spec:
  text: {{ .Values.version }}
