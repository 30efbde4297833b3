# The volume attaches to one node at a time. A new pod on another node waits for the old
# pod to release it, and the old pod waits for the new one to be ready.
#
#   evenkeel drill rollout --nodes 2 --runtime process -f examples/incidents/attached-volume/broken.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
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
