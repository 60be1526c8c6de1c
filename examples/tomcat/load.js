// Visitors of Tomcat's example servlets. None of them opens a session.
import http from 'k6/http';
import exec from 'k6/execution';
import { check } from 'k6';

const SERVLETS = `${__ENV.BASE_URL || 'http://tomcat:8080'}/examples/servlets`;
const PAGES = {
  hello: '/servlet/HelloWorldExample',
  headers: '/servlet/RequestHeaderExample',
  form: '/servlet/RequestParamExample?firstname=Ada&lastname=Lovelace',
  index: '/index.html',
};

export const options = {
  scenarios: {
    visitors: {
      executor: 'constant-arrival-rate', rate: 20, duration: __ENV.LENGTH || '30s', preAllocatedVUs: 10,
    },
  },
};

export default function () {
  const names = Object.keys(PAGES);
  const name = names[exec.scenario.iterationInTest % names.length];
  const response = http.get(SERVLETS + PAGES[name], { tags: { name } });
  check(response, { [name]: (r) => r.status === 200 });
}
