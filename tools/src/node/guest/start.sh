# Starts the node's daemons, once the files beside this one are in /etc/node.
hostname node
echo '127.0.0.1 localhost' >/etc/hosts
echo 'root:x:0:0:root:/:/bin/sh' >/etc/passwd
head -c 16 /dev/urandom | xxd -p >/etc/machine-id
/sbin/modprobe --all overlay br_netfilter nf_conntrack
echo 1 >/proc/sys/net/ipv4/ip_forward

# The machine has more memory than CPU, so the daemons collect garbage less often.
export GOGC=400

# Each daemon writes to the serial port of its name, which QEMU copies to a log in the cluster's folder.
start() {
  port=$(dirname "$(grep -lx "$1" /sys/class/virtio-ports/*/name)")
  setsid "$@" </dev/null >"/dev/${port##*/}" 2>&1 &
}
start containerd --config /etc/node/containerd.toml
start kube-proxy --kubeconfig /etc/node/kubeconfig --cluster-cidr @PODS@
# ctr fails at once if the socket exists and is not listening yet. The flag 00010000 marks a socket that listens.
until grep -q ' 00010000 .* /run/containerd/containerd.sock$' /proc/net/unix; do sleep 1; done
ctr --connect-timeout 2m --namespace k8s.io images import /etc/node/busybox.tar
start kubelet --kubeconfig /etc/node/kubeconfig --config /etc/node/kubelet.yaml --node-ip @NODE@ --housekeeping-interval 1m
