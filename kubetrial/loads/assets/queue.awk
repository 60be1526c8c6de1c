# Follows each job through a queue, from Redis's replies to `queue.sh`, and prints how it went.
#
# A list is first in, first out, so its nth pop takes its nth job. Celery takes jobs early, and keeps
# them in the hash `unacked`. There a job goes on waiting until it is acknowledged.
# A worker with no readiness probe may still be starting, so time counts from its first job on.

BEGIN {
  LONGEST = ENVIRON["QUEUE_SECONDS"]
  IS_BACKLOG = ENVIRON["QUEUE_JOBS"] == "backlog"  # otherwise another container enqueues them
  FEWEST_JOBS = 10
  QUIET = IS_BACKLOG ? 1 : 5  # seconds with no job left, after which it is over
  PATIENCE = 30               # seconds in which no job moves, after which none is expected to
  began = moved = clock()
  count = held = released = 0
}

{ sub(/\r$/, ""); now = clock() }

/^\$[0-9]+$/ { next }  # the length of the next line

event != "" { on_event($0); event = "" ; check_end(); next }

# A login that a server with no password refuses does no harm.
/^-/ && !/without any password|no password is set/ { refusal = substr($0, 2); exit }

$1 == "backlog" {
  key = $0
  sub(/^backlog [0-9]+ /, "", key)
  arrived[key] = $2
  next
}

/^__keyevent@[0-9]+__:/ {
  split($0, parts, /[@:]/)
  database = parts[2] + 0
  event = parts[3]
  next
}

$0 == "pong" { is_connected = 1; check_end() }

END {
  if (refusal != "") give_up("Redis would not be watched: " refusal)
  if (!is_connected) give_up("Redis did not answer")
  if (count < (IS_BACKLOG ? FEWEST_JOBS : 1)) give_up("the worker took only " count " jobs from lists")
  finished = count - (held - released)
  while (released < held) { job = holding[++released]; waited[job] += now - taken_at[job] }
  # Jobs that are still in a queue have waited at least until now.
  for (key in taken) {
    for (place = taken[key] + 1; place <= arrived[key]; place++) {
      waited[++count] = now - arrival(key, place)
    }
  }
  printf "jobs_per_second=%.3f\n", finished / (now_or_drained() - first_taken + 0.01)
  printf "waiting_ms=%.0f\n", 1000 * percentile(0.95)
}

function on_event(name,    key) {
  key = database " " name
  if (event ~ /push$/) {
    arrived_at[key, ++arrived[key]] = now
  } else if (event ~ /pop$/) {
    # One push may bring several jobs, which shows only now.
    if (++taken[key] > arrived[key]) arrived_at[key, taken[key]] = arrival(key, arrived[key]++)
    if (!count) first_taken = now
    waited[++count] = now - arrival(key, taken[key])
    taken_at[count] = last_departure = now
  } else if (name == "unacked" && event == "hset" && held < count) {
    holding[++held] = count
  } else if (name == "unacked" && event == "hdel" && released < held) {
    job = holding[++released]
    waited[job] += now - taken_at[job]
    last_departure = now
  } else {
    return
  }
  moved = now
}

function arrival(key, place) {
  return arrived_at[key, place] > first_taken ? arrived_at[key, place] : first_taken
}

# Only a list from which something was taken is known to be a queue.
function jobs_left(    key, left) {
  left = held - released
  for (key in taken) left += arrived[key] - taken[key]
  return left
}

function now_or_drained() {
  return jobs_left() ? now : last_departure
}

function check_end() {
  if (now - began >= LONGEST || now - moved >= PATIENCE) exit
  if (count && now - moved >= QUIET && !jobs_left()) exit
}

# By hundredths of a second, which is as fine as the clock is.
function percentile(share,    job, tick, jobs_at, seen) {
  for (job = 1; job <= count; job++) jobs_at[int(100 * waited[job] + 0.5)]++
  for (tick = 0; seen < share * count; tick++) if (tick in jobs_at) seen += jobs_at[tick]
  return (tick - 1) / 100
}

# Beside a Job of the user's, which may time its jobs itself, that is no failure.
function give_up(why) {
  print why "; give a Job that enqueues some, or times them and prints p95_ms, with --job"
  exit IS_BACKLOG
}

function clock(    line) {
  getline line <"/proc/uptime"
  close("/proc/uptime")
  return line + 0
}
