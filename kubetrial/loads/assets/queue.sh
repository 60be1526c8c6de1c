# Watches the lists of a sandbox's Redis while a worker takes jobs from them. It changes no key.
#
# QUEUE_HOST and QUEUE_PORT say where Redis is. The login is that of the worker, whose variables
# this container has too.

decoded() { printf %b "$(printf %s "$1" | sed 's/\\/\\\\/g; s/%\([0-9a-fA-F][0-9a-fA-F]\)/\\x\1/g')"; }

# Sends one command. Each word goes with its length, so that a password may hold anything.
send() {
  printf '*%d\r\n' $#
  for word; do printf '$%d\r\n%s\r\n' "$(printf %s "$word" | wc -c)" "$word"; done
}

log_in() {
  login=$(env | sed -n "s|^[^=]*=redis://\([^/]*\)@${QUEUE_HOST%%.*}\([.:/].*\)\{0,1\}\$|\1|p" | head -n 1)
  case $login in
    :* | '') user=default ;;
    *:*) user=$(decoded "${login%%:*}") ;;
    *) user=default login=:$login ;;
  esac
  password=$(decoded "${login#*:}")
  password=${password:-$REDIS_PASSWORD}
  if [ -z "$password" ]; then return; fi
  if [ "$user" = default ]; then send AUTH "$password"; else send AUTH "$user" "$password"; fi
}

BACKLOGS='
local lines = {}
for db = 0, 15 do
  if redis.pcall("select", db).err then break end
  local cursor = "0"
  repeat
    local page = redis.call("scan", cursor, "count", 10000, "type", "list")
    cursor = page[1]
    for _, key in ipairs(page[2]) do
      lines[#lines + 1] = "backlog " .. redis.call("llen", key) .. " " .. db .. " " .. key
    end
  until cursor == "0"
end
return lines'

# They are sent at once, so that no job comes or goes between the count and the subscription.
opening=$(
  log_in
  send CONFIG SET notify-keyspace-events EA
  send EVAL "$BACKLOGS" 0
  send PSUBSCRIBE '__keyevent@*__:[lr]p[ou][ps]*' '__keyevent@*__:h[sd]e[tl]'
  echo .
)

# The pings wake the reader while nothing happens. The loop ends when the reader has.
{
  printf %s "${opening%.}"
  while sleep 0.5 && send PING; do :; done
} 2>/dev/null | nc "$QUEUE_HOST" "$QUEUE_PORT" | awk -f "$(dirname "$0")/queue.awk"
