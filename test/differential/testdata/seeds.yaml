# Valid objects that set many fields. The test changes them at random and only ever sends dry runs.
apiVersion: v1
kind: Pod
metadata: {name: probed, labels: {app: web}, annotations: {note: text}}
spec: &probed
  terminationGracePeriodSeconds: 20
  restartPolicy: Always
  readinessGates: [{conditionType: example.com/ready}]
  initContainers:
  - {name: setup, image: "setup:1", command: [setup]}
  - name: proxy
    image: proxy
    restartPolicy: Always
    startupProbe: {tcpSocket: {port: 15000}, failureThreshold: 30}
    lifecycle: {preStop: {exec: {command: [drain]}}}
  containers:
  - name: app
    image: registry.invalid/app:latest
    imagePullPolicy: Never
    terminationMessagePolicy: FallbackToLogsOnError
    ports: [{name: http, containerPort: 8080, protocol: TCP}, {name: dns, containerPort: 53, hostPort: 5353, protocol: UDP}]
    startupProbe: {grpc: {port: 9090}, periodSeconds: 2, terminationGracePeriodSeconds: 5}
    readinessProbe: {httpGet: {path: /ready, port: http, scheme: HTTP, httpHeaders: [{name: Host, value: web}]}, successThreshold: 2, timeoutSeconds: 3}
    livenessProbe: {exec: {command: [check]}, initialDelaySeconds: 5, successThreshold: 1, failureThreshold: 6}
    lifecycle: {postStart: {httpGet: {port: 8080}}, preStop: {sleep: {seconds: 10}}, stopSignal: SIGQUIT}
    resources: {requests: {cpu: 100m}, limits: {cpu: "1", memory: 64Mi, example.com/widget: "1"}}
---
apiVersion: v1
kind: Pod
metadata: {name: configured, finalizers: [example.com/keep]}
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 60
  hostname: one
  subdomain: web
  dnsPolicy: None
  dnsConfig: {nameservers: [192.0.2.53], searches: [example.test], options: [{name: ndots, value: "2"}]}
  hostAliases: [{ip: 192.0.2.1, hostnames: [db.test]}]
  securityContext: {runAsUser: 1000, fsGroup: 2000, supplementalGroups: [5], fsGroupChangePolicy: Always, seccompProfile: {type: RuntimeDefault}, sysctls: [{name: net.core.somaxconn, value: "64"}]}
  containers:
  - name: app
    image: app:1
    securityContext: {runAsGroup: 1, allowPrivilegeEscalation: false, privileged: false, capabilities: {drop: [ALL]}, appArmorProfile: {type: Localhost, localhostProfile: strict}}
    env:
    - {name: PLAIN, value: text}
    - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1m}}}
    - {name: KEY, valueFrom: {secretKeyRef: {name: login, key: password}}}
    envFrom: [{prefix: APP_, configMapRef: {name: settings}}]
    volumeMounts: [{name: scratch, mountPath: /tmp, subPath: a}, {name: all, mountPath: /etc/app, readOnly: true, mountPropagation: None}]
  volumes:
  - {name: scratch, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
  - {name: host, hostPath: {path: /srv, type: Directory}}
  - {name: settings, configMap: {name: settings, defaultMode: 256, items: [{key: a, path: b}]}}
  - {name: login, secret: {secretName: login}}
  - {name: data, persistentVolumeClaim: {claimName: data}}
  - {name: labels, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}
  - {name: all, projected: {sources: [{secret: {name: login, items: [{key: a, path: a}]}}, {serviceAccountToken: {path: token, expirationSeconds: 600}}]}}
---
apiVersion: v1
kind: Pod
metadata: {name: placed, labels: {app: web}}
spec:
  hostNetwork: true
  automountServiceAccountToken: false
  nodeSelector: {disk: fast}
  schedulingGates: [{name: example.com/wait}]
  tolerations: [{key: spot, operator: Equal, value: "true", effect: NoExecute, tolerationSeconds: 5}, {key: gpu, operator: Exists}]
  topologySpreadConstraints: [{maxSkew: 1, minDomains: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchFields: [{key: metadata.name, operator: In, values: [one]}]}}]
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution: [{weight: 50, podAffinityTerm: {topologyKey: zone, namespaces: [shop], labelSelector: {matchLabels: {app: web}}}}]
  containers: [{name: app, image: app, ports: [{containerPort: 80, hostPort: 80}], resources: {limits: {cpu: 500u, memory: 1Gi}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rolling}
spec:
  replicas: 3
  minReadySeconds: 5
  progressDeadlineSeconds: 60
  revisionHistoryLimit: 2
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 25%}}
  selector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: NotIn, values: [db]}]}
  template:
    metadata: {labels: {app: web}, annotations: {note: text}}
    spec: {restartPolicy: Always, serviceAccount: web, containers: [{name: app, image: "app:1", resources: {limits: {memory: 1Gi}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: recreated}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: app, image: app, readinessProbe: {httpGet: {port: 80}}, livenessProbe: {tcpSocket: {port: http}, successThreshold: 1}, lifecycle: {preStop: {sleep: {seconds: 5}}}}
---
apiVersion: v1
kind: Service
metadata: {name: inside}
spec:
  type: ClusterIP
  selector: {app: web}
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}
  internalTrafficPolicy: Cluster
  ports: [{name: http, port: 80, targetPort: http, appProtocol: http}, {name: dns, port: 53, targetPort: 5353, protocol: UDP}]
---
apiVersion: v1
kind: Service
metadata: {name: outside}
spec:
  type: LoadBalancer
  selector: {app: web}
  externalTrafficPolicy: Cluster
  externalIPs: [192.0.2.7]
  loadBalancerSourceRanges: [192.0.2.0/24]
  allocateLoadBalancerNodePorts: true
  ports: [{port: 443, targetPort: 8443, protocol: TCP}]
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {type: ClusterIP, clusterIP: None, selector: {app: web}, publishNotReadyAddresses: true, ports: [{port: 5432}]}
---
apiVersion: v1
kind: Service
metadata: {name: alias}
spec: {type: ExternalName, externalName: db.example.test}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: least}
spec: {minAvailable: 2, unhealthyPodEvictionPolicy: AlwaysAllow, selector: {matchLabels: {app: web}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: most}
spec: {maxUnavailable: 10%, selector: {matchExpressions: [{key: app, operator: In, values: [web]}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  replicas: 2
  serviceName: store
  podManagementPolicy: Parallel
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1, maxUnavailable: 1}}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec: {containers: [{name: db, image: "db:1", volumeMounts: [{name: data, mountPath: /data}]}]}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: everywhere}
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: logs}}
  template: {metadata: {labels: {app: logs}}, spec: {containers: [{name: logs, image: "logs:1"}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  completions: 4
  parallelism: 2
  completionMode: Indexed
  backoffLimitPerIndex: 1
  podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {containerName: work, operator: In, values: [3]}}, {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template: {metadata: {labels: {app: work}}, spec: {restartPolicy: Never, containers: [{name: work, image: "work:1"}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: 0 3 * * *
  timeZone: Europe/Paris
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 60
  jobTemplate: {spec: {backoffLimit: 1, template: {spec: {restartPolicy: OnFailure, containers: [{name: work, image: "work:1"}]}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  minReplicas: 2
  maxReplicas: 5
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}]
  behavior: {scaleDown: {stabilizationWindowSeconds: 30, policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  ingressClassName: edge
  tls: [{hosts: [web.example.test], secretName: web}]
  rules: [{host: web.example.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
