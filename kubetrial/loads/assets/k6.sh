# Warms the service up until its latency stops falling, and then runs the load that counts.
HOME=$(mktemp -d)
export HOME K6_NO_USAGE_REPORT=true LOAD_SUMMARY="$HOME/summary"
run() { k6 run --quiet --no-color --address= "$@" kubetrial.js; }
measured() { sed -n "s/^$1=//p" ~/summary; }
is_below() { awk -v a="$1" -v b="$2" -v share="${3:-1}" 'BEGIN { exit !(a < b * share) }'; }

stop_if_mostly_errors() {
  is_below "$(measured errors_percent)" 50 && return
  echo "$(measured errors_percent)% of the requests failed. A sample:"
  # Requests and headers are left out, as they may hold credentials.
  run --env LOAD_SECONDS=1 --no-thresholds --http-debug=full --log-format=raw 2>&1 | tr -d '\r' | awk '
    /^HTTP\/[0-9.]+ [45]/ && !status { status = $0; print; next }
    status && !body { body = !NF; next }
    body { if (!NF || /^(Request|Response):/ || ++lines > 3) exit; print substr($0, 1, 300) }
    !/^(Request|Response):/ && /Request Failed|Error:/ { problem = $0 }
    END { if (!status) print (problem ? problem : "No answer had an error status; see the checks") }'
  exit 1
}

last=1e9 spent=0
while [ "$spent" -lt "${WARM_UP_SECONDS:-0}" ]; do
  run --env LOAD_SECONDS=2 --no-thresholds >~/output 2>&1 || { tail -n 20 ~/output; exit 1; }
  spent=$((spent + 2)) now=$(measured p95_ms)
  is_below "$now" "$last" 0.75 || break
  last=$now
done
[ "$spent" -eq 0 ] || stop_if_mostly_errors

run >~/output 2>&1
status=$?
tail -n 5 ~/output
[ "$status" -eq 0 ] || [ "$status" -eq 99 ] || exit "$status" # 99 is a threshold, which is a result
stop_if_mostly_errors
cat ~/summary
