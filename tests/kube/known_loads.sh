#!/bin/sh
# Process 1 of a virtual machine. It runs known loads, each in a cgroup of its own, and reads their
# counters with /counters.sh as kubetrial would. A line "== NAME" comes before each one's samples.
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo '+cpu +memory' >/sys/fs/cgroup/cgroup.subtree_control

SAMPLE='(echo; sleep 4; echo) | sh /counters.sh'
OWN_VIEW='umount /sys/fs/cgroup; mount -t cgroup2 cgroup2 /sys/fs/cgroup'

begin() { # NAME [FILE VALUE]: make the cgroup, with a limit
  group=/sys/fs/cgroup/$1
  mkdir "$group"
  [ $# = 1 ] || echo "$3" >"$group/$2"
  echo "== $1"
}
privileged() { sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$group" "$@"; }
container() { privileged /unshare --cgroup --pid --fork --mount-proc sh -c "$OWN_VIEW; $1; $SAMPLE"; }

begin idle
container true

begin spike
container 'dd if=/dev/zero of=/dev/null bs=200M count=1 2>/dev/null'

begin files-in-memory
container 'mount -t tmpfs tmpfs /mnt; dd if=/dev/zero of=/mnt/file bs=1M count=60 2>/dev/null'

begin throttled cpu.max '30000 100000'
container '{ while :; do :; done & }'

begin killed memory.max 50M
container 'dd if=/dev/zero of=/dev/null bs=100M count=1 2>/dev/null'

begin privileged
privileged sh -c "dd if=/dev/zero of=/dev/null bs=80M count=1 2>/dev/null; $SAMPLE"

echo '== end'
poweroff -f
