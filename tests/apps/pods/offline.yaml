# A patch: every interface is down, and there is no home, and no ssh on the PATH.
spec:
  initContainers:
  - name: unplug
    image: localhost/worker:lab
    imagePullPolicy: Never
    command: [/busybox, sh, -c, /busybox ip link set eth0 down && /busybox ip link set lo down]
    securityContext: {runAsNonRoot: false, runAsUser: 0, capabilities: {add: [NET_ADMIN]}}
  containers:
  - name: worker
    env: [{name: HOME, value: /absent}, {name: PATH, value: /absent}]
