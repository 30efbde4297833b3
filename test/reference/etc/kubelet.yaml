# Everything that affects the pod lifecycle is left at its default.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509: {clientCAFile: /run/refcluster/ca.crt}
clusterDNS: [10.0.0.1]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: /var/lib/volume-plugins
failSwapOn: false
maxPods: 250
protectKernelDefaults: true # never write a sysctl
# Without CAP_SYS_RESOURCE neither of these can be raised.
oomScoreAdj: 0
maxOpenFiles: 16384
# A full disk must not evict pods or collect images that cannot be pulled again.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
