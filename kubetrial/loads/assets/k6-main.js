// Runs a k6 script with its scenarios scaled, and prints what was measured as NAME=VALUE.
//
//   LOAD_PERCENT   scales every rate and every number of users
//   LOAD_SECONDS   stretches or cuts the whole run to this length
import * as script from './SCRIPT';
import { hopeless } from './kubetrial-bounds.js';

export * from './SCRIPT';
export default script.default || function () {};

const UNITS = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 };
const factor = Number(__ENV.LOAD_PERCENT || 100) / 100;
const { scenarios, vus = 1, duration, stages, iterations, ...rest } = script.options || {};

function milliseconds(time = 0) {
  const terms = [...String(time).matchAll(/([\d.]+)(ms|s|m|h|d)?/g)];
  return terms.reduce((sum, [, count, unit]) => sum + count * UNITS[unit || 'ms'], 0);
}

function declared() {
  if (scenarios) return scenarios;
  if (stages) return { default: { executor: 'ramping-vus', startVUs: vus, stages } };
  if (iterations) return { default: { executor: 'shared-iterations', vus, iterations, maxDuration: duration } };
  return { default: { executor: 'constant-vus', vus, duration: duration || '30s' } };
}

function length(scenario) {
  const parts = [scenario.startTime, scenario.duration, ...(scenario.stages || []).map((s) => s.duration)];
  return parts.reduce((sum, part) => sum + milliseconds(part), 0);
}

function scaled(scenario, stretch) {
  const result = { ...scenario };
  const time = (value, least) => `${Math.max(Math.round(milliseconds(value) * stretch), least)}ms`;
  const byRate = scenario.executor.endsWith('arrival-rate');
  for (const key of ['vus', 'startVUs', 'preAllocatedVUs', 'maxVUs']) {
    if (result[key]) result[key] = Math.ceil(result[key] * factor);
  }
  // A rate must be a whole number, so its unit shrinks instead.
  if (byRate) result.timeUnit = `${(milliseconds(scenario.timeUnit || '1s') / factor).toFixed(3)}ms`;
  if (scenario.startTime) result.startTime = time(scenario.startTime, 0);
  if (scenario.duration) result.duration = time(scenario.duration, 1000);
  if (scenario.stages) {
    result.stages = scenario.stages.map((stage) => ({
      duration: time(stage.duration, 0),
      target: byRate ? stage.target : Math.ceil(stage.target * factor),
    }));
  }
  if (scenario.executor === 'shared-iterations') result.iterations = Math.ceil((scenario.iterations || 1) * factor);
  if (scenario.executor.endsWith('iterations') && __ENV.LOAD_SECONDS) result.maxDuration = `${__ENV.LOAD_SECONDS}s`;
  return result;
}

const longest = Math.max(...Object.values(declared()).map(length));
const stretch = __ENV.LOAD_SECONDS && longest ? (__ENV.LOAD_SECONDS * 1000) / longest : 1;

const planned = Object.fromEntries(Object.entries(declared()).map(([name, each]) => [name, scaled(each, stretch)]));
// Every virtual user runs this file again, but only the first reading of the options counts.
const earlyStops = __VU ? {} : hopeless(Object.values(planned), longest * stretch, milliseconds);
const withOwn = ([name, rules]) => [name, [...(rest.thresholds?.[name] || []), ...rules]];
const isEarlyStop = (name, rule) => earlyStops[name]?.some(({ threshold }) => threshold === rule);

export const options = {
  ...rest,
  scenarios: planned,
  thresholds: { ...rest.thresholds, ...Object.fromEntries(Object.entries(earlyStops).map(withOwn)) },
  summaryTrendStats: ['med', 'p(95)'],
};

export function handleSummary({ metrics }) {
  const value = (name, key) => metrics[name]?.values[key] || 0;
  const latency = ['http_req_duration', 'grpc_req_duration', 'iteration_duration'].find((name) => value(name, 'p(95)'));
  const thresholds = Object.entries(metrics).flatMap(([name, metric]) =>
    Object.entries(metric.thresholds || {}).flatMap(([rule, { ok }]) => (ok || isEarlyStop(name, rule) ? [] : [`${name} ${rule}`])),
  );
  const checks = value('checks', 'passes') + value('checks', 'fails');
  const errors = Math.max(value('http_req_failed', 'rate'), checks && value('checks', 'fails') / checks);
  // A run of so many iterations that is cut short drops the rest on purpose.
  const byRate = Object.values(planned).some((each) => each.timeUnit);
  const dropped = byRate ? value('dropped_iterations', 'count') : 0;
  const lines = [
    ...thresholds.map((threshold) => `Threshold crossed: ${threshold}`),
    `p95_ms=${value(latency, 'p(95)').toFixed(3)}`,
    `errors_percent=${latency ? (100 * errors).toFixed(3) : 100}`,
    `requests_per_second=${(value('http_reqs', 'rate') || value('iterations', 'rate')).toFixed(2)}`,
    `thresholds_failed=${thresholds.length}`,
    `dropped_percent=${((100 * dropped) / (dropped + value('iterations', 'count') || 1)).toFixed(2)}`,
  ];
  return { [__ENV.LOAD_SUMMARY]: `${lines.join('\n')}\n` };
}
