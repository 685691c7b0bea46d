# The rights that version 1 gives a launcher.
apiVersion: v1
kind: ServiceAccount
metadata: {name: job-launcher}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: job-launcher}
rules:
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods/exec], verbs: [create], resourceNames: [job-worker-0, job-worker-1]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: job-launcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: job-launcher}
subjects: [{kind: ServiceAccount, name: job-launcher}]
