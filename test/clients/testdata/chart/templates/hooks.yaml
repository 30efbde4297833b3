apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: shop:{{ .Values.version }}
          command: [echo, "migrated to {{ .Values.version }}"]
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  containers:
    - name: connect
      image: shop:{{ .Values.version }}
      command: [bash, -c, "</dev/tcp/{{ .Release.Name }}/80 && echo reached {{ .Release.Name }}"]
