# Sums up a run of k6, as `spec/load_report.py` describes. k6's image has no other language.
#
# It reads k6's samples as CSV, and at their end k6's log and the facts that `k6-main.js` wrote. It
# prints the report and then the figures, and writes the failures, for people, to ~/failures.
# `locust_report.py` does the same for Locust.

BEGIN {
  MOST_ROUTES = 500; MOST_ANSWERS = 20; MOST_CAUSES = 50; MOST_WINDOWS = 300
  DAY = 86400
  GIVEN_UP_MS = 5000  # a request that had waited this long when k6 ended has failed
  LOGIN_PAGE = "/(log|sign)[-_]?in|/(o?auth|sso|saml)"  # all that a private load tells of a redirect
  FACTS = ENVIRON["HOME"] "/facts"; LOG = ENVIRON["HOME"] "/log"
  FAILURES = ENVIRON["HOME"] "/failures"; OF_SETUP = ENVIRON["HOME"] "/of-setup"
  # Latencies are rounded to steps of 0.2%, from a microsecond to hours. The report's histograms
  # have buckets of 25 steps, or 5%. BusyBox's awk may have no logarithm, so the steps are a table.
  STEPS = 12000; COARSE = 25
  step_ms[0] = 0.001
  for (i = 1; i <= STEPS; i++) step_ms[i] = step_ms[i - 1] * 1.0019535121903
}

NR == 1 { for (i = split($0, row, ","); i; i--) column[row[i]] = i; next }

{
  read_row()
  # The requests that setup() tags to count are made in a trial's first run, but count in its last.
  if (tag("group") ~ /^::setup/ && extra("counted") == "errors") print >>OF_SETUP
  else if (tag("scenario") != "") take_sample(row[1], row[2] + 0, row[3] + 0)
}

function read_what_k6_left() {
  close(OF_SETUP)
  while ((getline <OF_SETUP) > 0) { read_row(); take_sample(row[1], row[2] + 0, row[3] + 0) }
  while ((getline <FACTS) > 0) {
    if ($1 == "timer") timers[$2] = 1
    if ($1 == "crossed") crossed[++thresholds] = substr($0, 9)
    if ($1 == "paced") paced = 1
  }
  # k6 has no metric for an iteration that threw, but logs each one with its scenario.
  while ((getline <LOG) > 0) {
    if (/"level":"error"/ && /"scenario":/ && !/"source":"console"/) take_exception()
  }
}

function take_sample(metric, time, value) {
  if (metric == "http_req_duration") {
    take_request(time, value, tag("expected_response") == "false", "status " tag("status"))
  } else if (metric == "grpc_req_duration") {
    take_request(time, value, tag("status") != "0", "gRPC status " tag("status"))
  } else if (metric == "ws_connecting") {
    websockets = 1
    take_request(time, -1, tag("status") != "101", "status " tag("status"))
  } else if (metric == "checks") {
    checks++
    if (!value) { failed_checks++; by_second["checks", second_of(time)]++; blame("check '" tag("check") "'") }
  } else if (metric == "dropped_iterations") {
    dropped += value
  } else if (metric == "iterations") {
    iterations++
  } else if (metric == "kubetrial_sent") {
    if (!waiting[user()]) waiting_since[user()] = time
    waiting[user()] += value
  } else if (metric == "kubetrial_answered") {
    waiting[user()]--
    if (tag("status") + 0 >= 200 && tag("status") + 0 < 400) take_answer(route_of_row())
  } else if (metric == "data_sent") {  # which ends every iteration, also one that was cut off
    sent_bytes += value
    if (waiting[user()] > 0 && time - waiting_since[user()] >= GIVEN_UP_MS) {
      count_request(time, 1); blame("no answer")
    }
    waiting[user()] = 0
  } else if (metric == "kubetrial_sampled") {
    if (sample == "") sample = tag("error")
  } else if ((websockets || !timed) && metric !~ /^(ws|grpc)_/) {  # it may turn out to be a timer
    timings++
    timing_route[timings] = metric; timing_time[timings] = time; timing_value[timings] = value
  }
}

# A negative `milliseconds` is a request whose time says nothing, such as a WebSocket's handshake.
function take_request(time, milliseconds, has_failed, cause,    route) {
  route = route_of_row()
  count_request(time, has_failed); route_requests[route]++
  if (has_failed) {
    route_failed[route]++
    blame((cause == "status 0" ? "no answer" : cause) " from " route)
  }
  if (milliseconds >= 0 && tag("scenario") != "") take_latency(route, time, milliseconds)
}

function count_request(time, has_failed) {
  requests++; failed += has_failed
  if (tag("scenario") == "") return
  by_second["requests", second_of(time)]++
  by_second["failed", second_of(time)] += has_failed
}

# Counted from the first sample's second. Samples are not quite in order, so it may be negative.
function second_of(time,    second) {
  if (!origin) origin = int(time / 1000)
  second = int(time / 1000) - origin
  if (second < first_second) first_second = second
  if (second > last_second) last_second = second
  return second
}

function take_latency(route, time, milliseconds,    bucket, step) {
  if (!timed++ || time - milliseconds < began) began = time - milliseconds
  if (time > ended) ended = time
  step = step_of(milliseconds); bucket = int(step / COARSE + 0.5)
  add("all", step, 1)
  add("route " route, bucket, 1)
  add("second " second_of(time), bucket, 1)
}

function take_answer(route,    answer, redirect, shaped, size) {
  size = extra("kubetrial_size"); redirect = extra("kubetrial_redirect")
  answer = "\"status\":" tag("status") ",\"mediaType\":" quoted(extra("kubetrial_type"))
  if (size != "") answer = answer ",\"size\":" size
  if (redirect != "" && ENVIRON["LOAD_PRIVATE"]) redirect = redirect ~ LOGIN_PAGE ? "/login" : "/*"
  if (redirect != "") answer = answer ",\"redirect\":" quoted(without_data(redirect))
  shaped = answer ",\"shape\":" quoted(extra("kubetrial_shape"))
  if ((route, shaped) in answers || kinds[route] < MOST_ANSWERS) answer = shaped
  if (!((route, answer) in answers)) {
    if (kinds[route] >= 2 * MOST_ANSWERS) return
    kind[route, ++kinds[route]] = answer
  }
  answers[route, answer]++
}

# The message may quote an answer, so the report gets only the error's class and its place.
function take_exception(    class, clock, message, place) {
  exceptions++
  if (match($0, /"time":"[0-9-]+T/) && split(substr($0, RSTART + RLENGTH, 8), clock, ":")) {
    by_second["exceptions", (clock[1] * 3600 + clock[2] * 60 + clock[3] - origin % DAY + DAY) % DAY]++
  }
  message = $0
  sub(/.*"msg":"/, "", message)
  class = match(message, /[A-Za-z]*Error/) ? substr(message, RSTART, RLENGTH) : "exception"
  if (class == "GoError") class = "Error"
  if (match(message, /[A-Za-z0-9_.-]+\.[cm]?[jt]s:[0-9]+/)) place = " at " substr(message, RSTART, RLENGTH)
  blame(class place)
  sub(/(\\n|","scenario").*/, "", message)
  if (sample == "" && !ENVIRON["LOAD_PRIVATE"]) sample = substr(message, 1, 300)
}

function blame(cause) {
  if (!(cause in causes) && cause_count++ >= MOST_CAUSES) cause = "other failures"
  causes[cause]++
}

function commonest_causes(wanted,    cause, named, next_one, text) {
  while (wanted--) {
    next_one = ""
    for (cause in causes) {
      if (!(cause in named) && (next_one == "" || causes[cause] > causes[next_one])) next_one = cause
    }
    if (next_one == "") break
    named[next_one] = 1
    text = (text == "" ? "" : text ", ") causes[next_one] " x " next_one
  }
  return text
}

# Routes

function route_of_row(    name, route) {
  route = name = tag("name")
  if (name ~ /^(\/|[a-z]+:\/\/|[$][{][}]\/)/) {
    route = without_data(name)
    if (tag("method") ~ /^[A-Z]+$/) route = tag("method") " " route
  }
  if (!(route in routes) && route_count++ >= MOST_ROUTES) route = "other routes"
  routes[route] = 1
  return route
}

# A URL's path, with * for each segment that looks like an ID.
function without_data(url,    count, i, path, segments) {
  sub(/[?#].*/, "", url)
  sub(/^([a-z]+:\/\/[^\/]*|[$][{][}])/, "", url)  # http.url leaves ${} for each variable
  count = split(url, segments, "/")
  for (i = 1; i <= count; i++) {
    if (segments[i] ~ /^[0-9$]|[0-9].*[0-9].*[0-9]/ || length(segments[i]) > 40) segments[i] = "*"
    if (segments[i] != "") path = path "/" segments[i]
  }
  return path == "" ? "/" : path
}

# Histograms

function step_of(milliseconds,    high, low, middle) {
  low = 0; high = STEPS
  while (low < high) {
    middle = int((low + high) / 2)
    if (step_ms[middle] < milliseconds) low = middle + 1; else high = middle
  }
  return low
}

function add(histogram, bucket, count) {
  if (!total[histogram] || bucket < lowest[histogram]) lowest[histogram] = bucket
  if (bucket > highest[histogram]) highest[histogram] = bucket
  total[histogram] += count; counts[histogram, bucket] += count
}

function merge(from, into,    bucket) {
  for (bucket = lowest[from]; total[from] && bucket <= highest[from]; bucket++) {
    if ((from, bucket) in counts) add(into, bucket, counts[from, bucket])
  }
}

function percentile(histogram, share,    bucket, seen) {
  if (!total[histogram]) return 0
  for (bucket = lowest[histogram]; bucket < highest[histogram]; bucket++) {
    if ((histogram, bucket) in counts) seen += counts[histogram, bucket]
    if (seen >= share * total[histogram]) break
  }
  return step_ms[bucket]
}

# CSV and JSON

function read_row(    count, i, parts, pieces) {
  if (!index($0, "\"")) return split($0, row, ",")
  split("", row)
  pieces = split($0, parts, ",")
  for (i = 1; i <= pieces; i++) {
    row[++count] = parts[i]
    while (gsub(/"/, "\"", row[count]) % 2 && i < pieces) row[count] = row[count] "," parts[++i]
    if (sub(/^"/, "", row[count])) { sub(/"$/, "", row[count]); gsub(/""/, "\"", row[count]) }
  }
}

function tag(name) { return row[column[name]] }
function user() { return tag("metadata") }

function extra(name,    start, text) {
  text = "&" tag("extra_tags") "&"
  if (!(start = index(text, "&" name "="))) return ""
  text = substr(text, start + length(name) + 2)
  return substr(text, 1, index(text, "&") - 1)
}

function quoted(text) {
  gsub(/["\\]/, "'", text)
  gsub(/[[:cntrl:]]/, " ", text)
  return "\"" text "\""
}

function listed(list, item) { return list == "" ? item : list "," item }

function histogram_as_json(histogram,    bucket, latencies) {
  for (bucket = lowest[histogram]; total[histogram] && bucket <= highest[histogram]; bucket++) {
    if (!((histogram, bucket) in counts)) continue
    latencies = listed(latencies, sprintf("[%.4g,%d]", step_ms[bucket * COARSE], counts[histogram, bucket]))
  }
  return "\"latencies\":[" latencies "]"
}

# Nothing if no request ended in it.
function window_as_json(first, seconds,    ended_in, second, went_wrong) {
  for (second = first; second < first + seconds; second++) {
    merge("second " second, "window " first)
    ended_in += by_second["requests", second]
    went_wrong += larger(by_second["failed", second], larger(by_second["checks", second], by_second["exceptions", second]))
  }
  ended_in = larger(ended_in, total["window " first])
  if (!ended_in && !went_wrong) return ""
  return sprintf("{\"start\":%.0f,\"seconds\":%d,\"requests\":%d,\"failed\":%d,", origin + first, seconds, ended_in, went_wrong) \
    histogram_as_json("window " first) "}"
}

function route_as_json(route,    i, kinds_seen) {
  for (i = 1; i <= kinds[route]; i++) {
    kinds_seen = listed(kinds_seen, "{" kind[route, i] ",\"count\":" answers[route, kind[route, i]] "}")
  }
  return sprintf("{\"requests\":%d,\"failed\":%d,", route_requests[route], route_failed[route]) \
    histogram_as_json("route " route) ",\"answers\":[" kinds_seen "]}"
}

function print_report(    cause, failures, i, route, rules, seconds, separator, window, windows) {
  for (cause in causes) failures = listed(failures, quoted(cause) ":" causes[cause])
  for (i = 1; i <= thresholds; i++) rules = listed(rules, quoted(crossed[i]))
  seconds = 1 + int((last_second - first_second) / MOST_WINDOWS)
  for (i = first_second + 0; i <= last_second; i += seconds) {
    if ((window = window_as_json(i, seconds)) != "") windows = listed(windows, window)
  }
  printf "load_report={\"sentBytes\":%.0f,\"timesReplies\":%s,", sent_bytes, is_timed ? "true" : "false"
  printf "%s", "\"failures\":{" failures "},\"crossedThresholds\":[" rules "],\"windows\":[" windows "],\"routes\":{"
  for (route in routes) { printf "%s", separator quoted(route) ":" route_as_json(route); separator = "," }
  print "}}"
}

function larger(a, b) { return a + 0 > b + 0 ? a + 0 : b + 0 }

END {
  read_what_k6_left()

  # Where k6 cannot time the replies, the script's own timers stand in.
  needs_timers = websockets || !timed
  is_timed = !needs_timers
  for (i = 1; needs_timers && i <= timings; i++) {
    if (!(timing_route[i] in timers)) continue
    is_timed = 1
    routes[timing_route[i]] = 1; route_requests[timing_route[i]]++
    take_latency(timing_route[i], timing_time[i], timing_value[i])
  }

  errors = larger(failed / larger(requests, 1), failed_checks / larger(checks, 1))
  errors = larger(errors, exceptions / larger(larger(iterations, exceptions), 1))
  if (!requests && !timed && !iterations && !ENVIRON["WARM_UP"]) { errors = 1; blame("no iteration ended") }

  print sprintf("%.0f%% of the requests failed: ", 100 * errors) commonest_causes(3) >FAILURES
  if (sample != "") print "A sample: " sample >FAILURES
  print_report()
  for (i = 1; i <= thresholds; i++) print "Threshold crossed: " crossed[i]
  printf "p95_ms=%.3f\n", percentile("all", 0.95)
  printf "errors_percent=%.3f\n", 100 * errors
  printf "requests_per_second=%.2f\n", 1000 * timed / larger(ended - began, 1000)
  printf "thresholds_failed=%d\n", thresholds
  printf "dropped_percent=%.2f\n", paced ? 100 * dropped / larger(dropped + iterations, 1) : 0
}
