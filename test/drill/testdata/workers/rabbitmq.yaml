apiVersion: apps/v1
kind: StatefulSet
metadata: {name: queue}
spec:
  serviceName: queue
  selector: {matchLabels: {app: queue}}
  template:
    metadata: {labels: {app: queue}}
    spec:
      volumes: [{name: programs, hostPath: {path: "${RABBITMQ}", type: Directory}}]
      containers:
        - name: rabbitmq
          image: rabbitmq:4
          command: [sh, -c]
          args:
            - |
              export PATH=${RABBITMQ}/bin:$PATH HOME=/tmp
              export RABBITMQ_MNESIA_BASE=/tmp/data RABBITMQ_LOG_BASE=/tmp/log RABBITMQ_NODENAME=rabbit@localhost
              export RABBITMQ_CONFIG_FILE=/tmp/rabbitmq.conf RABBITMQ_ENABLED_PLUGINS_FILE=/tmp/plugins
              export RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+S 1 +sbwt none"
              echo "loopback_users = none" >/tmp/rabbitmq.conf
              exec ${RABBITMQ}/lib/rabbitmq/sbin/rabbitmq-server
          volumeMounts: [{name: programs, mountPath: "${RABBITMQ}", readOnly: true}]
          readinessProbe: {tcpSocket: {port: 5672}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: queue}
spec:
  selector: {app: queue}
  ports: [{name: amqp, port: 5672}]
