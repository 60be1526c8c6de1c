// Sends one request at RATE a second, whether or not earlier ones have been answered.
import http from 'k6/http';

const rate = Number(__ENV.RATE);
const body = open('./body', 'b');
const headers = {};
for (let number = 1; __ENV[`HEADER_${number}`]; number++) {
  const [name, ...value] = __ENV[`HEADER_${number}`].split(':');
  headers[name.toLowerCase()] = value.join(':').trim();
}

const low = Math.ceil(rate / 4);
const steady = { executor: 'constant-arrival-rate', rate, duration: '30s' };
const peak = {
  executor: 'ramping-arrival-rate',
  startRate: low,
  stages: [
    { target: rate, duration: '30s' },
    { target: rate, duration: '60s' },
    { target: low, duration: '30s' },
  ],
};

export const options = {
  scenarios: {
    requests: {
      ...(__ENV.SHAPE === 'peak' ? peak : steady),
      preAllocatedVUs: Math.min(rate + 5, 100),
      maxVUs: Math.max(rate, 200),
      gracefulStop: '10s',
    },
  },
  insecureSkipTLSVerify: true, // a Service's own name is seldom on its certificate
  maxRedirects: 0, // one might lead to the public address
};

export default function () {
  http.request(__ENV.METHOD, __ENV.URL, body.byteLength ? body : null, { headers, timeout: '10s' });
}
