// Replays the plan that `replay/planner.py` made from an access log. A request fails if its status
// is unlike the logged one.
import { sleep } from 'k6';
import { SharedArray } from 'k6/data';
import exec from 'k6/execution';
import http from 'k6/http';

// Every virtual user runs this file, but the plan is parsed once and held once.
let plan;
const shared = (part) => new SharedArray(part, () => (plan ??= JSON.parse(open(__ENV.REPLAY_PLAN)))[part]);
const [requests, bodies, fill, tour, measured, perSecond] =
  ['requests', 'bodies', 'fill', 'tour', 'measured', 'perSecond'].map(shared);

const headers = { 'accept-encoding': 'gzip' };
for (let number = 1; __ENV[`HEADER_${number}`]; number++) {
  const [name, ...value] = __ENV[`HEADER_${number}`].split(':');
  headers[name.toLowerCase()] = value.join(':').trim();
}

const rates = Array.from(perSecond);
const peak = Math.max(...rates);

// k6 may lose a request that is due as the run ends, and trials would then differ. So the last
// second's requests go out in its first three quarters. Rates are for 3 s, to keep them whole.
const steady = (target, duration) => [{ target, duration: '0s' }, { target, duration }];
const stages = [
  ...rates.slice(0, -1).flatMap((rate) => steady(3 * rate, '1s')),
  ...steady(4 * rates[rates.length - 1], '750ms'),
  ...steady(0, '250ms'),
];

export const options = {
  scenarios: {
    replay: {
      executor: 'ramping-arrival-rate',
      timeUnit: '3s',
      startRate: stages[0].target,
      stages,
      // k6 drops a request for which no user is ready, and a burst may take seconds to be answered.
      preAllocatedVUs: Math.min(5 * peak + 10, 250),
      maxVUs: Math.max(Math.min(peak, 1000), 250),
      gracefulStop: '10s',
    },
  },
  setupTimeout: '15m',
  batchPerHost: 4,
  insecureSkipTLSVerify: true, // a Service's own name is seldom on its certificate
  maxRedirects: 0, // the log has the request that followed
};

// A better answer than the logged one will do, as the load may be logged in where the client was
// not. A redirect in place of a success will not, as it usually leads to a login page.
function statusesLike(logged) {
  if (logged === 304 || (logged >= 200 && logged < 300)) return [{ min: 200, max: 299 }, 304];
  return logged >= 400 ? [{ min: 200, max: 399 }, logged] : [{ min: 200, max: 399 }];
}

function prepared(place) {
  const [name, method, target, status, body, timeout, isLarge] = requests[place];
  const [contentType, text] = bodies[body];
  const params = {
    headers: contentType ? { 'content-type': contentType, ...headers } : headers,
    jar: new http.CookieJar(),
    tags: { name },
    timeout: `${timeout}s`,
    responseType: isLarge ? 'none' : 'text',
    responseCallback: http.expectedStatuses(...statusesLike(status)),
  };
  return { method, url: __ENV.ORIGIN + target, body: text || null, params };
}

function send({ method, url, body, params }) {
  http.request(method, url, body, params);
}

export function setup() {
  fillCaches();
  for (const place of tour) {
    const request = prepared(place);
    request.params.tags.counted = 'errors';
    request.params.responseType = 'none';
    send(request);
  }
}

// Never faster than the log's busiest second, so that the CPU in use stays like production's.
function fillCaches() {
  const places = Array.from(fill);
  for (let start = 0; start < places.length; start += peak) {
    const began = Date.now();
    http.batch(places.slice(start, start + peak).map((place) => prepared(place)));
    sleep(Math.max(1 - (Date.now() - began) / 1000, 0));
  }
}

export default function () {
  const number = exec.scenario.iterationInTest % measured.length;
  if (!__ENV.WARM_UP) return send(prepared(measured[number]));
  // The warm-up starts from the list's end, so as not to cache what is measured first. Its few
  // requests may all be for routes that the copy refuses, which is no reason to give up.
  const request = prepared(measured[measured.length - 1 - number]);
  request.params.responseCallback = null;
  send(request);
}
