#!/bin/busybox sh
# A guest's init: runs /lab/command and reports its exit status.

/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin HOME=/tmp TERM=dumb
mkdir -p /dev /host /proc /sys /tmp
chmod 1777 /tmp
mount -t devtmpfs dev /dev
mkdir /dev/shm
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
if grep -q 'perf_irq_lab=[^ ]*-nobtf' /proc/cmdline; then
    mount -t tmpfs -o ro none /sys/kernel/btf
fi
ip link set lo up
cd /tmp

if [ -d /lab/share ]; then
    for module in /lab/share/*.ko; do
        [ -f "$module" ] && insmod "$module"
    done
    mount -t 9p -o trans=virtio,msize=262144 host /host && cd /host
fi

sh /lab/command </dev/null
status=$?
sync
echo "lab: exit status $status"
# The host ends the guest once it has read that line. This is in case the host is gone.
sleep 10
poweroff -f
