# A patch: the job's keys, and the ssh settings that an image would hold.
spec:
  containers:
  - name: worker
    volumeMounts:
    - {name: keys, mountPath: /root/.ssh}
    - {name: image-ssh, mountPath: /etc/ssh}
  volumes:
  - {name: image-ssh, configMap: {name: image-ssh}}
  - name: keys
    secret:
      secretName: job-ssh
      defaultMode: 0600
      items:
      - {key: ssh-privatekey, path: id_rsa}
      - {key: ssh-publickey, path: id_rsa.pub}
      - {key: ssh-publickey, path: authorized_keys}
