import http from 'k6/http';

export const options = {
  scenarios: {
    orders: {
      executor: 'constant-arrival-rate',
      rate: Number(__ENV.RATE || 20),
      duration: __ENV.DURATION || '30s',
      preAllocatedVUs: 50,
    },
  },
  thresholds: {
    http_req_duration: ['p(95)<500'],
    http_req_failed: ['rate<0.01'],
  },
};

const lines = Array.from({ length: 200 }, (_, line) => [`product-${line * 7}`, 1 + (line % 5)]);
const order = JSON.stringify(Object.fromEntries(lines));

export default function () {
  http.post('http://invoices/invoices', order, { headers: { 'Content-Type': 'application/json' } });
}
