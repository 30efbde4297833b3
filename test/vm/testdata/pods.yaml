apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      securityContext: {runAsUser: 1234, fsGroup: 1234}
      terminationGracePeriodSeconds: 120
      containers:
        - name: app
          image: busybox:1.35
          command: [sh, -c]
          args:
            - |
              trap 'sleep 2; echo terminated >>/data/story; exit' TERM
              echo started >>/data/story
              httpd -f -p 8080 -h /data &
              wait
          lifecycle:
            preStop:
              exec: {command: [sh, -c, echo preStop >>/data/story]}
          readinessProbe:
            httpGet: {path: /story, port: 8080}
            periodSeconds: 1
            timeoutSeconds: 30
          resources:
            limits: {cpu: 500m, memory: 64Mi}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Mi}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: NodePort
  selector: {app: web}
  ports:
    - {port: 80, targetPort: 8080, nodePort: 30080}
---
apiVersion: v1
kind: Pod
metadata: {name: hog-oci}
spec:
  restartPolicy: Never
  containers:
    - name: app
      image: busybox:1.35
      command: [dd, if=/dev/zero, of=/dev/null, bs=200M, count=1]
      resources:
        limits: {memory: 32Mi}
---
apiVersion: v1
kind: Pod
metadata: {name: hog-process}
spec:
  runtimeClassName: process
  restartPolicy: Never
  containers:
    - name: app
      image: host
      command: [dd, if=/dev/zero, of=/dev/null, bs=200M, count=1]
      resources:
        limits: {memory: 32Mi}
