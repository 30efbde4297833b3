#!/bin/bash
# Runs in the virtual machine: `checks.sh FUNCTION [ARG...]`. /mnt holds this directory, the package and an image.
set -euo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR
set -E

k() { evenkeel kubectl "$@"; }
story() { busybox wget -qO- http://127.0.0.1:30080/story | xargs; }
field() { evenkeel status -o json | sed -n "s/.*\"$1\": \([0-9]*\).*/\1/p"; }
unit() { systemctl show --value --property "$1" evenkeel; }
as_service() { export EVENKEEL_DATA_DIR=/var/lib/evenkeel HOME=/root; }

is() {
  local want=$1 got
  got=$("${@:2}" 2>&1) && [[ $got == "$want" ]] && return
  echo "${*:2}: got '$got', want '$want'" >&2
  return 1
}

eventually() {
  local deadline=$((SECONDS + 300))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || { "$@"; return; }
    sleep 1
  done
}

# login USER FUNCTION... runs in a session of logind's, as ssh would.
login() {
  eventually su --login "$1" --command "/mnt/checks.sh in_session true" # logind may be busy ending the last one
  su --login "$1" --command "/mnt/checks.sh in_session ${*:2}"
}
in_session() {
  grep -E '/session-[a-z0-9]+\.scope$' /proc/self/cgroup
  "$@"
}

only_launcher() {
  chmod a-x "$(command -v runc || echo /usr/sbin/runc)" /usr/bin/crun
  chmod a+x "$(dpkg -L "$1" | grep -m1 "bin/$1\$")"
}

diagnose() {
  set +e
  journalctl --no-pager --lines 25 --unit evenkeel
  tail -n 15 /var/lib/evenkeel/evenkeel.log /{root,home/user}/.local/state/evenkeel/evenkeel.log
  systemd-cgls --no-pager
}

install_package() {
  systemctl is-system-running --wait || systemctl --failed
  is cgroup2fs stat -fc %T /sys/fs/cgroup
  is lo ls /sys/class/net
  dpkg --install /mnt/evenkeel.deb
  uname -r
  systemctl --version | sed -n 1p
  evenkeel version
  is '' systemd-analyze verify --man=no evenkeel.service
  is inactive unit ActiveState
  if [[ -e /etc/apparmor.d/abi/4.0 ]]; then
    grep '^evenkeel (unconfined)' /sys/kernel/security/apparmor/profiles
  else
    [[ ! -e /etc/apparmor.d/evenkeel ]]
  fi
  bash -c '. /usr/share/bash-completion/bash_completion; _completion_loader evenkeel; complete -p evenkeel' | grep __start_evenkeel
}

# The pods of pods.yaml run, within their limits.
check_pods() {
  k rollout status deployment/web --timeout 300s || { k describe pods; false; }
  eventually is started story
  # shellcheck disable=SC2016 # the container expands it
  is '1234 67108864 50000 100000 4096' k exec deployment/web -- sh -c 'cd /sys/fs/cgroup; echo $(id -u; cat memory.max cpu.max pids.max)'
  is started k exec deployment/web -- wget -qO- http://web/story
  for pod in hog-oci hog-process; do
    k wait "pod/$pod" --for 'jsonpath={.status.phase}=Failed' --timeout 300s
    is 'OOMKilled 137' k get "pod/$pod" -o 'jsonpath={..state.terminated.reason} {..state.terminated.exitCode}'
  done
}

start_service() {
  as_service
  evenkeel image load /mnt/busybox.tar
  systemctl enable --now evenkeel
  # No waiting: the unit is active only once the API answers.
  k apply -f /mnt/pods.yaml
  check_pods
  is 0 unit NRestarts
}

# keeps_pods COMMAND... must replace the server and leave the container alone.
keeps_pods() {
  as_service
  local server container
  server=$(field serverPid) container=$(pgrep -x httpd)
  "$@"
  [[ $(field serverPid) != "$server" && /proc/$(field serverPid)/exe -ef /usr/bin/evenkeel ]]
  is "$container" pgrep -x httpd
  is started story
  is 67108864 k exec deployment/web -- cat /sys/fs/cgroup/memory.max
}

after_reboot() {
  as_service
  eventually is active unit ActiveState
  eventually is 'started preStop terminated started' story
}

after_crash() {
  as_service
  kill -KILL "$(unit MainPID)"
  eventually is 1 unit NRestarts
  eventually is 'started preStop terminated started started' story
  is 67108864 k exec deployment/web -- cat /sys/fs/cgroup/memory.max
}

backup_and_restore() {
  as_service
  local before
  before=$(story)
  evenkeel backup --claims /root/cluster.tar.gz
  systemctl stop evenkeel
  is success unit Result
  evenkeel down --purge
  evenkeel restore /root/cluster.tar.gz
  systemctl start evenkeel
  eventually is "$before started" story
}

stop_service() {
  systemctl stop evenkeel
  [[ ! -e /sys/fs/cgroup/system.slice/evenkeel.service ]]
}

run_images() {
  trap 'evenkeel down --now --purge' EXIT
  evenkeel doctor | tee ~/doctor.txt
  grep -q "oci-runtime *$1" ~/doctor.txt
  is ok bash -c 'cut -d" " -f1 ~/doctor.txt | sort -u'
  evenkeel image load /mnt/busybox.tar
  evenkeel up --detach -f /mnt/pods.yaml
  check_pods
  evenkeel down
  evenkeel up --detach
  eventually is 'started preStop terminated started' story
}

no_cgroups_left() { eventually is '' find /sys/fs/cgroup -name 'evenkeel*'; }

# A cap on the caller is never escaped, even at the price of the pods' own limits.
stays_capped() {
  systemd-run --quiet --scope --property MemoryMax=1G bash -c 'evenkeel doctor; :' | grep '^limited *cgroup-memory'
}

remove_package() {
  systemctl start evenkeel
  dpkg --purge evenkeel
  is inactive unit ActiveState
  [[ ! -L /etc/apparmor.d/evenkeel && -e /var/lib/evenkeel/store.db ]]
  no_cgroups_left
}

"$@"
