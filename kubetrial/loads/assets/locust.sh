# Runs a Locust file with all its users from the start. The warm-up's requests do not count.
HOME=$(mktemp -d)
export HOME PYTHONDONTWRITEBYTECODE=1
OURS=$(dirname "$0")
users=$(((LOCUST_USERS * ${LOAD_PERCENT:-100} + 99) / 100))
locust --headless --only-summary --loglevel ERROR --exit-code-on-error 0 \
  --locustfile "$SCRIPT,$OURS/kubetrial_run.py" --users "$users" --spawn-rate "$users" \
  --run-time "$((LOAD_SECONDS + WARM_UP_SECONDS + 5))s" >~/output 2>&1
if [ -s ~/summary ]; then
  cat ~/summary
else
  cat ~/failures 2>/dev/null || tail -n 20 ~/output
  exit 1
fi
