# Runs a Locust file with all its users from the start. The warm-up's requests do not count.
HOME=$(mktemp -d)
export HOME PYTHONDONTWRITEBYTECODE=1
OURS=$(dirname "$0")
users=$(((LOCUST_USERS * ${LOAD_PERCENT:-100} + 99) / 100))
locust --headless --only-summary --loglevel ERROR --exit-code-on-error 0 \
  --locustfile "$SCRIPT,$OURS/kubetrial_run.py" --users "$users" --spawn-rate "$users" \
  --run-time "$((LOAD_SECONDS + WARM_UP_SECONDS + 5))s" >~/output 2>&1
[ ! -s ~/summary ] || exec cat ~/summary
if [ -s ~/failures ]; then
  cat ~/failures
  # The first line has no answer's data, so it may be the reason that Kubernetes keeps.
  [ ! -f /dev/termination-log ] || head -n 1 ~/failures >/dev/termination-log
else
  tail -n 20 ~/output
fi
exit 1
