// Runs a k6 script with its scenarios scaled. `k6.sh` calls it for the warm-up, and
// then for the run that counts.
//
//   LOAD_PERCENT   scales every rate and every number of users
//   LOAD_SECONDS   stretches or cuts the whole run to this length
//   WARM_UP        is set in the warm-up
import './kubetrial-answers.js';
import * as script from './SCRIPT';
import { hopeless, IN_SCENARIOS } from './kubetrial-bounds.js';

export * from './SCRIPT';
export default script.default || function () {};

const UNITS = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 };
const DEFAULT_TAGS = ['proto', 'subproto', 'url', 'error_code', 'tls_version', 'service'];
const NEEDED_TAGS = ['scenario', 'group', 'name', 'method', 'status', 'expected_response', 'check', 'error', 'vu'];
const K6_OWN_METRIC = /^(http_req|grpc_req|ws_|iteration_duration$|group_duration$)/;
const factor = Number(__ENV.LOAD_PERCENT || 100) / 100;
const { scenarios, vus = 1, duration, stages, iterations, ...rest } = script.options || {};

// Regular expressions are slow in k6, and a replay has hundreds of stages of the same few lengths.
const parsedTimes = new Map();

function milliseconds(time = 0) {
  if (!parsedTimes.has(time)) {
    const terms = [...String(time).matchAll(/([\d.]+)(ms|s|m|h|d)?/g)];
    parsedTimes.set(time, terms.reduce((sum, [, count, unit]) => sum + count * UNITS[unit || 'ms'], 0));
  }
  return parsedTimes.get(time);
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
  const result = { ...scenario, tags: { ...scenario.tags, ...IN_SCENARIOS } };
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

export const options = {
  ...rest,
  scenarios: planned,
  thresholds: { ...rest.thresholds, ...earlyStops },
  systemTags: [...(rest.systemTags || DEFAULT_TAGS), ...NEEDED_TAGS],
};

// The first of a trial's runs calls the script's setup(), and hands its data on to the others.
const SETUP_FILE = `${__ENV.LOAD_FOLDER}/setup.json`;
const earlierSetup = __VU ? '' : open(SETUP_FILE);

export function setup() {
  return earlierSetup ? JSON.parse(earlierSetup).data : script.setup?.();
}

export function teardown(data) {
  return __ENV.WARM_UP ? undefined : script.teardown?.(data);
}

// Writes what `k6-report.awk` cannot tell from the samples, with a fact on each line.
export function handleSummary({ metrics, setup_data: data }) {
  const facts = [];
  for (const [name, metric] of Object.entries(metrics)) {
    const isTime = metric.type === 'trend' && (metric.contains === 'time' || metric.thresholds);
    if (isTime && !K6_OWN_METRIC.test(name)) facts.push(`timer ${name.split('{')[0]}`);
    for (const [rule, { ok }] of Object.entries(metric.thresholds || {})) {
      if (!ok && !(name in earlyStops)) facts.push(`crossed ${name} ${rule}`);
    }
  }
  // A run of so many iterations that is cut short drops the rest on purpose.
  if (Object.values(planned).some((scenario) => scenario.timeUnit)) facts.push('paced');
  return {
    [`${__ENV.LOAD_FOLDER}/facts`]: `${facts.join('\n')}\n`,
    [SETUP_FILE]: JSON.stringify({ data }),
  };
}
