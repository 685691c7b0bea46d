# OSU's latency and broadcast benchmarks between two pods, under Kubeflow's mpi-operator.
#
# Build the image "muster-osu" FROM the Dockerfile's image. Compile osu_latency and osu_bcast with
# the mpicc of the "devel" target, and put them in /usr/local/bin so that they are on the PATH.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: osu
spec:
  slotsPerWorker: 1
  sshAuthMountPath: /home/mpiuser/.ssh
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
          - name: launcher
            image: muster-osu
            command: [sh, -c, mpirun -n 2 osu_latency && exec mpirun -n 2 osu_bcast]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
          - name: worker
            image: muster-osu
            command: [mpirun, --worker, /usr/sbin/sshd, -De] # passes an eviction on to the ranks
            resources:
              limits: {cpu: 1, memory: 1Gi}
