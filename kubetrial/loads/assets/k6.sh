# Warms the service up, and then runs the load that counts.
# The warm-up has a fixed length, so that trials side by side are measured in the same seconds.
HOME=$(mktemp -d)
export HOME TZ=UTC LOAD_FOLDER="$HOME" K6_NO_USAGE_REPORT=true K6_CSV_TIME_FORMAT=unix_milli
REPORT=$(dirname "$0")/kubetrial-report.awk
UNUSED_SAMPLES='^(http_req_(blocked|connecting|tls_handshaking|sending|waiting|receiving|failed)|http_reqs|data_received|iteration_duration|group_duration|vus|vus_max),'
: >~/setup.json

measured() { sed -n "s/^$1=//p" ~/summary; }
mostly_failed() { awk -v percent="$(measured errors_percent)" 'BEGIN { exit percent < 50 }'; }

# The samples are summed up as they come. Doing it afterwards would leave the service idle for a
# part of the Job, over which its use of CPU is averaged.
run() {
  {
    k6 run --quiet --no-color --address= --log-format=json --out csv=- "$@" kubetrial.js 2>~/log
    echo $? >~/status
  } | grep -Ev "$UNUSED_SAMPLES" | awk -f "$REPORT" >~/summary || exit
  status=$(cat ~/status)
  if [ "$status" -ne 0 ] && [ "$status" -ne 99 ]; then # 99 is a threshold, which is a result
    grep '"level":"error"' ~/log | tail -n 5
    exit "$status"
  fi
}

# The first line has no answer's data, so it may be the reason that Kubernetes keeps.
explain() {
  cat ~/failures
  [ ! -f /dev/termination-log ] || head -n 1 ~/failures >/dev/termination-log
}

if [ "${WARM_UP_SECONDS:-0}" -gt 0 ]; then
  run --env WARM_UP=1 --env "LOAD_SECONDS=$WARM_UP_SECONDS" --no-thresholds
  if mostly_failed; then
    explain
    run --env LOAD_SECONDS=1 --no-thresholds # only so that teardown() is called
    exit 1
  fi
fi
run
if mostly_failed; then
  explain
  exit 1
fi
cat ~/summary
