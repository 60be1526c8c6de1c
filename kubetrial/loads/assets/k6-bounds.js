// Thresholds that end a k6 run once it can no longer meet the trial's bounds.
//
// The p95 is over its bound if more than 5% of all requests are. So a run that has sent a fifth of
// its requests is lost if a quarter of those were slow. Errors are judged in the same way.

// A run stops only if it has twice the bad requests that it may have. The number of requests to
// come is an estimate, and the search learns most from whole runs that are close to the bound.
const MARGIN = 2;
const CHECKS = [1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3]; // as shares of the run's length
const STEPS = 60;

// The tag of every scenario, which the requests of setup() and teardown() lack.
export const IN_SCENARIOS = { kubetrial: 'load' };
const LATENCY = 'http_req_duration{kubetrial:load}';
const FAILURES = 'http_req_failed{kubetrial:load}';

// A scenario's rate, or its number of users, at that time since the run began.
function loadAt(scenario, time, milliseconds) {
  let left = time - milliseconds(scenario.startTime);
  if (left < 0) return 0;
  if (!scenario.stages) return Number(left < milliseconds(scenario.duration));
  let from = scenario.startRate ?? scenario.startVUs ?? 0;
  for (const { duration, target } of scenario.stages) {
    if (left < milliseconds(duration)) return from + ((target - from) * left) / milliseconds(duration);
    [left, from] = [left - milliseconds(duration), target];
  }
  return 0;
}

// A scenario's load in each of the equal steps of the run.
function loadByStep(scenario, length, milliseconds) {
  return Array.from({ length: STEPS }, (_, step) => loadAt(scenario, ((step + 0.5) * length) / STEPS, milliseconds));
}

// The share of its requests that a scenario has sent by that share of the run. It is 0 for one with
// no set length.
function shareSent(loads, share) {
  const total = (some) => some.reduce((sum, each) => sum + each, 0);
  return total(loads.slice(0, Math.round(share * STEPS))) / (total(loads) || 1);
}

// By metric, in k6's form. `length` is the run's, and `milliseconds` reads a k6 duration.
export function hopeless(scenarios, length, milliseconds) {
  const { KUBETRIAL_MAX_P95_MS: latency, KUBETRIAL_MAX_ERRORS_PERCENT: errors } = __ENV;
  const thresholds = { [LATENCY]: [], [FAILURES]: [] };
  const loads = scenarios.map((each) => loadByStep(each, length, milliseconds));
  for (const share of CHECKS) {
    const time = Math.round(share * length);
    const sent = Math.min(...loads.map((each) => shareSent(each, share)));
    const add = (metric, allowed, rule) => {
      const bad = (MARGIN * allowed) / sent;
      if (bad < 1) thresholds[metric].push({ threshold: rule(bad), abortOnFail: true, delayAbortEval: `${time}ms` });
    };
    if (latency) add(LATENCY, 0.05, (bad) => `p(${(100 - 100 * bad).toFixed(3)})<=${latency}`);
    if (errors) add(FAILURES, errors / 100, (bad) => `rate<=${bad.toFixed(9)}`);
  }
  return thresholds;
}
