apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 2
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      terminationGracePeriodSeconds: ${GRACE}
      volumes: [{name: app, configMap: {name: worker}}]
      containers:
        - name: app
          image: python:3
          command: [/usr/bin/python3, /app/worker.py]
          env: [{name: MANNER, value: "${MANNER}"}, {name: JOB_SECONDS, value: "${JOB_SECONDS}"}]
          volumeMounts: [{name: app, mountPath: /app}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: worker}
data:
  worker.py: ${WORKER}
  broker.py: ${BROKER}
