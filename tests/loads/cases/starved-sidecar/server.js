// Port 8080 waits 1 s. A sidecar `export` (the same script with an argument, on 8081; 50m, limit 500m) renders 3% of the requests.
// Steps: deploy it as ../services/deploy.sh does, add that sidecar, and run
//   kubetrial check deployment/web --k6 load.js --duration 5 --lower-limits --set export_cpu=10m
// Right: it does not hold, as exports become much slower.
const http = require('http'), cpu = () => { const u = process.cpuUsage(); return (u.user + u.system) / 1e3; };
if (process.argv[2]) http.createServer((q, r) => { for (const end = cpu() + 200; cpu() < end;); r.end('ok'); }).listen(8081);
else http.createServer((q, r) => q.url == '/export' ? http.get('http://127.0.0.1:8081/', (a) => a.pipe(r)) : setTimeout(() => r.end('ok'), 1000)).listen(8080);
