# A patch: the launcher's name, and the job's files.
spec:
  hostname: job-launcher
  containers:
  - name: worker
    volumeMounts: [{name: config, mountPath: /etc/mpi}]
  volumes:
  - {name: config, configMap: {name: job-config, defaultMode: 0555}}
