# Measures the latency between two pods, without an operator, sshd or ssh keys.
# The image "muster" is the one that the Dockerfile builds.
#
#   kubectl apply -f without-operator.yaml
#   kubectl logs -f job/muster-launcher
#   kubectl delete -f without-operator.yaml     # the workers keep running until you do this
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: muster-worker
spec:
  replicas: 2
  podManagementPolicy: Parallel
  serviceName: muster-worker # no Service is needed: ranks find each other by address
  selector:
    matchLabels: {app: muster-worker}
  template:
    metadata:
      labels: {app: muster-worker}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: worker
        image: muster
        imagePullPolicy: IfNotPresent
        args: [--worker] # waits, and gives the ranks time to save if the pod is evicted
        resources:
          requests: {cpu: 250m, memory: 128Mi}
          limits: {cpu: 1, memory: 512Mi} # the pod gets one slot for each CPU
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-launcher
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-launcher
# If you add replicas, add their names to each resourceNames list.
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [list] # for --pods
- apiGroups: [""]
  resources: [pods]
  verbs: [watch] # optional: without it, mpirun lists the pods repeatedly
- apiGroups: [""]
  resources: [pods]
  resourceNames: [muster-worker-0, muster-worker-1]
  verbs: [get] # kubectl exec reads the pod first
- apiGroups: [""]
  resources: [pods/exec]
  resourceNames: [muster-worker-0, muster-worker-1]
  verbs: [create]
- apiGroups: [""]
  resources: [pods/exec]
  resourceNames: [muster-worker-0, muster-worker-1]
  verbs: [get] # optional: without it, each exec is refused a WebSocket and falls back to SPDY
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-launcher
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-launcher}
subjects:
- {kind: ServiceAccount, name: muster-launcher}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: muster-launcher
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: muster-launcher
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: launcher
        image: muster
        imagePullPolicy: IfNotPresent
        args: [--pods, app=muster-worker, -n, "2", -N, "1", --launch-timeout, "300",
               /usr/local/libexec/muster/ping_pong]
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
