# With Recreate, the old pod releases the volume before the new one is made.
#
#   evenkeel drill rollout --nodes 2 --runtime process -f examples/incidents/attached-volume/mended.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer}
    spec:
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data}
      containers:
        - name: app
          image: evenkeel-demo:1
          command: [evenkeel, demo-server]
          volumeMounts:
            - {name: data, mountPath: /data}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Mi}
