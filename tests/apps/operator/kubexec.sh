#!/bin/sh
# Like the remote shell of version 1: it traces itself, takes no option, and passes on no stdin.
set -x
pod=$1
shift
kubectl exec "$pod" -- /bin/sh -c "$*"
