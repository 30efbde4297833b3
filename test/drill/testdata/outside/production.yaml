# A worker as it is written for production: nearly all that it names is somewhere else.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: shop}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: worker}}
  template:
    metadata: {labels: {app: worker}}
    spec:
      serviceAccountName: worker
      priorityClassName: critical
      runtimeClassName: gvisor
      imagePullSecrets: [{name: registry}]
      nodeSelector: {pool: apps}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: worker}}}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: worker}}
      volumes:
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              spec: {storageClassName: gp3, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
      containers:
        - name: app
          image: worker:1
          command: [sh, -c, 'test -n "$PASSWORD" || exit 1; trap "exit 0" TERM; sleep 600 & wait']
          envFrom: [{secretRef: {name: login}}]
          resources: {requests: {cpu: "1000"}}
          volumeMounts: [{name: scratch, mountPath: /scratch}]
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: login, namespace: shop}
spec:
  data: [{secretKey: PASSWORD, remoteRef: {key: prod/password}}]
---
apiVersion: v1
kind: Service
metadata: {name: orders, namespace: shop, annotations: {helm.sh/hook: pre-install}}
spec: {type: ExternalName, externalName: orders.corp.invalid}
---
apiVersion: v1
kind: Secret
metadata: {name: migrate, namespace: shop, annotations: {helm.sh/hook: pre-install}}
stringData: {TOKEN: hunter22}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: shop, annotations: {helm.sh/hook: pre-install}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: worker:1
          envFrom: [{secretRef: {name: migrate}}]
          command: [bash, -c]
          args:
            - |
              for host in orders.corp.invalid orders; do
                (exec 3<>/dev/tcp/$host/5432) || { echo "cannot reach the database with $TOKEN" >&2; exit 1; }
              done
