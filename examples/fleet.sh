# shellcheck shell=bash
# `source examples/fleet.sh` starts a controller and simulated hosts, which end with your shell.
#
#   east[1-2]  DGX H100      west[1-2]  DGX A100      rack[1-4]  DGX H100, with a slow NIC in rack3

stop_fleet() {
  [[ -z ${fleet:-} ]] || { kill "${fleet_pids[@]}"; wait "${fleet_pids[@]}"; rm -rf "$fleet"; } 2>/dev/null
}
stop_fleet
fleet=$(mktemp -d)
trap stop_fleet EXIT

fabricbench serve --listen 127.0.0.1:0 --data "$fleet/controller" --json >"$fleet/ready" 2>/dev/null &
fleet_pids=($!)
until [[ -s $fleet/ready ]]; do
  kill -0 $! 2>/dev/null || { echo "fabricbench serve did not start" >&2; return 1; }
  sleep 0.2
done
FABRICBENCH_CONTROLLER=$(grep -om 1 'http://[0-9.:]*' "$fleet/ready")
FABRICBENCH_TOKEN=$(cat "$fleet/controller/admin-token")
export FABRICBENCH_CONTROLLER FABRICBENCH_TOKEN

for host in east{1,2}:dgx-h100 west{1,2}:dgx-a100 rack{1,2,4}:dgx-h100 "rack3:$(dirname "${BASH_SOURCE[0]}")/slow-nic.toml"; do
  name=${host%%:*}
  fabricbench agent --name "$name" --cluster "${name%[0-9]}" --simulate "${host#*:}" \
    --data "$fleet/$name" 2>/dev/null &
  fleet_pids+=($!)
done
until [[ $(fabricbench hosts list | grep -c online) == 8 ]]; do sleep 0.2; done
echo "8 simulated hosts have joined $FABRICBENCH_CONTROLLER"
