import { SharedArray } from 'k6/data';

const queries = new SharedArray('queries', () => JSON.parse(open('../queries.json')));

export function randomQuery() {
  return encodeURIComponent(queries[Math.floor(Math.random() * queries.length)]);
}
