// Notes what each HTTP request was answered with, which k6's own metrics do not tell.
//
// It wraps the functions of k6/http, so it must be imported before the script. Of a body it keeps
// only the form, never the data. `locust_report.py` describes answers in the same way.
import http from 'k6/http';
import { Counter } from 'k6/metrics';

const sent = new Counter('kubetrial_sent');
const answered = new Counter('kubetrial_answered');
const sampled = new Counter('kubetrial_sampled');

const LONGEST_BODY_READ = 4096; // error messages are short, and parsing costs the load's CPU
const MOST_KEYS = 12;
const FIELD_NAME = /^[A-Za-z_$@][A-Za-z_-]{0,30}\d?$/; // other keys are data, such as an ID
const OUTCOME_FIELD = /^(ok|success|status|result|code|error)$/i;
const OUTCOME = /^([a-z_]{1,12}|[A-Z_]{1,12}|-?\d{1,3})$/;
const FEW_WORDS = /^[A-Za-z\s,.!:'-]{0,64}$/;
let hasSample = false;

function field(key, value) {
  if (!FIELD_NAME.test(key)) return '*';
  if (value === null) return `${key}:null`;
  const isOutcome = OUTCOME_FIELD.test(key) && typeof value !== 'object' && OUTCOME.test(String(value));
  return isOutcome ? `${key}:${value}` : key;
}

function checksum(text) {
  let sum = 0;
  for (const character of text) sum = (sum * 31 + character.charCodeAt(0)) % 65521;
  return sum;
}

// Empty if the body's form is unknown.
function shapeOf(body) {
  if (typeof body !== 'string' || body.length > LONGEST_BODY_READ) return '';
  if (FEW_WORDS.test(body)) return `text#${checksum(body)}`;
  let document;
  try {
    document = JSON.parse(body);
  } catch (_) {
    return '';
  }
  if (Array.isArray(document)) return document.length ? '[...]' : '[]';
  if (document === null || typeof document !== 'object') return '';
  const fields = new Set(Object.entries(document).map(([key, value]) => field(key, value)));
  return `{${[...fields].sort().slice(0, MOST_KEYS).join(' ')}}`;
}

function sizeOf({ body, headers }) {
  const bytes = body?.length ?? body?.byteLength ?? Number(headers['Content-Length']);
  return Number.isNaN(bytes) ? '' : String(Math.floor(Math.log2(bytes + 1)));
}

// Where the request was sent on to, whether or not k6 followed.
function redirectOf(response) {
  const isRedirect = response.status >= 300 && response.headers.Location;
  const target = isRedirect || (response.url !== response.request.url ? response.url : '');
  return target.split(/[?#;&]/)[0];
}

function note(response, url, params) {
  if (!response.request) return; // its URL was not valid, so it was never sent
  const { status, body, headers, request } = response;
  const route = { name: String(params?.tags?.name ?? url?.name ?? request.url), method: request.method };
  answered.add(1, {
    ...route,
    status: String(status),
    kubetrial_type: (headers['Content-Type'] || '').split(/[;&]/)[0].slice(0, 40),
    kubetrial_shape: shapeOf(body),
    kubetrial_size: sizeOf(response),
    kubetrial_redirect: redirectOf(response),
  });
  if (!hasSample && (status === 0 || status >= 400) && !__ENV.LOAD_PRIVATE) {
    hasSample = true;
    const text = typeof body === 'string' ? body.slice(0, 300) : '';
    const sample = status ? `${response.status_text} ${text}` : response.error;
    sampled.add(1, { error: sample.replace(/\s+/g, ' ') });
  }
}

// `positions` are those of the URL and the parameters among the function's arguments.
function observe(name, [url, params]) {
  const send = http[name];
  http[name] = (...args) => {
    sent.add(1);
    const noted = (response) => {
      note(response, args[url], args[params]);
      return response;
    };
    return name === 'asyncRequest' ? send(...args).then(noted) : noted(send(...args));
  };
}

for (const name of ['get', 'head']) observe(name, [0, 1]);
for (const name of ['post', 'put', 'patch', 'del', 'options']) observe(name, [0, 2]);
for (const name of ['request', 'asyncRequest']) observe(name, [1, 3]);

const batch = http.batch;
http.batch = (requests) => {
  sent.add(Object.keys(requests).length);
  const responses = batch(requests);
  for (const [key, request] of Object.entries(requests)) {
    const [url, params] = Array.isArray(request) ? [request[1], request[3]] : [request.url, request.params];
    if (responses[key]) note(responses[key], request.name ? request : url, params);
  }
  return responses;
};
