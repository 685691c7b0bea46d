# Horovod training on two pods, under Kubeflow's mpi-operator.
#
# Build the image "muster-horovod" FROM the Dockerfile's "devel" target. It must contain python3, a
# framework such as TensorFlow, Horovod built with HOROVOD_WITH_MPI=1, and your script as
# /home/mpiuser/train.py. The ranks are started through sshd, so they inherit neither the image's
# ENV nor the worker container's env. Pass the variables that they need with -x.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: horovod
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
            image: muster-horovod
            args: [-n, "2", -bind-to, none, -map-by, slot, -x, PATH, python3, train.py]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
          - name: worker
            image: muster-horovod
            command: [mpirun, --worker, /usr/sbin/sshd, -De] # passes an eviction on to the ranks
            resources:
              limits: {cpu: 2, memory: 4Gi}
