# A patch: the "restricted" Pod Security Standard, a read-only root, and a user with no passwd entry.
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 4242
    runAsGroup: 4242
    seccompProfile: {type: RuntimeDefault}
  containers:
  - name: worker
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
