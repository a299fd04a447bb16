# Built from deploy/Dockerfile, and pushed where the cluster can pull it.
image: ""
imagePullSecrets: []

controller:
  enabled: true
  # The address that people and outside agents use. By default, the Service's.
  publicUrl: ""
  # A Secret of type kubernetes.io/tls. By default the controller makes a certificate, which agents pin.
  tlsSecret: ""
  # A Secret with variables such as FABRICBENCH_DATABASE and FABRICBENCH_ADMIN_TOKEN.
  envSecret: ""
  args: []
  serviceType: ClusterIP
  storage: 10Gi
  storageClassName: ""
  resources: {}

agent:
  enabled: false
  # DaemonSet: a standing agent on each node. It sees every GPU, reserves none, and leaves alone
  # those that are in use. Job: agents that reserve their GPUs, one on each node, for a set time.
  kind: DaemonSet
  # By default, this chart's controller.
  controllerUrl: ""
  # A Secret with a join token in FABRICBENCH_TOKEN and, for the controller's own certificate,
  # FABRICBENCH_PIN. Workers inherit its other variables, such as NCCL's.
  envSecret: ""
  # By default the controller's. For collectives it must hold NCCL.
  image: ""
  args: []
  nodeSelector:
    nvidia.com/gpu.present: "true"
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
  runtimeClassName: ""
  # Measure the node's network, as RDMA usually needs, and not the pod's.
  hostNetwork: true
  # Further resources, such as RDMA devices.
  limits: {}
  # Where a DaemonSet keeps its credential and unsent results on each node.
  hostPath: /var/lib/fabricbench-agent
  job:
    nodes: 2
    gpusPerNode: 8
    seconds: 3600
