# Puts the plan together from the Secrets that hold its parts, and replays it.
REPLAY_PLAN=$(mktemp)
export REPLAY_PLAN
cat "$REPLAY_PARTS"/part-* | gzip -d >"$REPLAY_PLAN" || exit
sh "$(dirname "$0")/kubetrial.sh" && exit
status=$?
echo "A request fails if its status is unlike the logged one. For a login, give --header."
exit "$status"
