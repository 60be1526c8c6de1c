// Readers and editors of a wiki: pages, history, search and the API, and one edit in ten.
import http from 'k6/http';
import exec from 'k6/execution';
import { check } from 'k6';

const BASE = __ENV.BASE_URL || 'http://wiki:8080';

export const options = {
  scenarios: {
    visitors: {
      executor: 'constant-arrival-rate', rate: 2, duration: __ENV.LENGTH || '30s', preAllocatedVUs: 10,
    },
  },
};

function read(name, path, text) {
  const response = http.get(BASE + path, { tags: { name } });
  check(response, { [name]: (r) => r.status === 200 && r.body.includes(text) });
}

function edit(number) {
  const form = { action: 'edit', format: 'json', title: 'Notes', text: `Note ${number}`, token: '+\\' };
  const response = http.post(`${BASE}/api.php`, form, { tags: { name: 'edit' } });
  check(response, { edit: (r) => r.body.includes('"Success"') });
}

export default function () {
  const number = exec.scenario.iterationInTest;
  if (number % 10 === 0) edit(number);
  else if (number % 10 === 3) read('history', '/index.php?title=Main_Page&action=history', 'pagehistory');
  else if (number % 10 === 5) read('search', '/api.php?action=opensearch&search=Main', 'Main Page');
  else read('page', '/index.php?title=Main_Page', 'MediaWiki has been installed');
}
