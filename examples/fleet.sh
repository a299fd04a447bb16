# shellcheck shell=bash
# `source examples/fleet.sh` starts a controller and simulated hosts, which end with your shell.
#
#   east[1-2]  DGX H100      west[1-2]  DGX A100      rack[1-4]  DGX H100, with a slow NIC in rack3

stop_example_fleet() {
  { kill "${example_pids[@]}"; wait "${example_pids[@]}"; } 2>/dev/null
  rm -rf "$example_data"
}
[[ -z ${example_pids:-} ]] || stop_example_fleet
example_data=$(mktemp -d)
trap stop_example_fleet EXIT

fabricbench serve --listen 127.0.0.1:0 --data "$example_data/controller" --json >"$example_data/ready" 2>/dev/null &
example_pids=($!)
until [[ -s $example_data/ready ]]; do
  kill -0 $! 2>/dev/null || { echo "fabricbench serve did not start" >&2; return 1; }
  sleep 0.2
done
FABRICBENCH_CONTROLLER=$(grep -om 1 'http://[0-9.:]*' "$example_data/ready")
FABRICBENCH_TOKEN=$(cat "$example_data/controller/admin-token")
export FABRICBENCH_CONTROLLER FABRICBENCH_TOKEN

for host in east{1,2}:dgx-h100 west{1,2}:dgx-a100 rack{1,2,4}:dgx-h100 "rack3:$(dirname "${BASH_SOURCE[0]}")/slow-nic.toml"; do
  name=${host%%:*}
  fabricbench agent --name "$name" --cluster "${name%[0-9]}" --simulate "${host#*:}" \
    --data "$example_data/$name" 2>/dev/null &
  example_pids+=($!)
done
until [[ $(fabricbench hosts list | grep -c online) == 8 ]]; do sleep 0.2; done
echo "8 simulated hosts have joined $FABRICBENCH_CONTROLLER"
