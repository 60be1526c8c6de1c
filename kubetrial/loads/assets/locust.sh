# Runs a Locust file with all its users from the start. The warm-up's requests do not count.
export HOME=/tmp PYTHONDONTWRITEBYTECODE=1
users=$(((LOCUST_USERS * ${LOAD_PERCENT:-100} + 99) / 100))
locust --headless --only-summary --loglevel WARNING --exit-code-on-error 0 \
  --locustfile "$SCRIPT,/load/kubetrial_summary.py" --users "$users" --spawn-rate "$users" \
  --run-time "$((LOAD_SECONDS + WARM_UP_SECONDS))s"
[ -s /tmp/summary ] || exit 1
cat /tmp/summary
