// Steps: kubetrial check deployment/web --path /dashboard --rate 5 --duration 5 --max-latency 9000 --confirm 2 --lower-limits --set memory=64Mi
// Right: refused, naming the redirect to /login, as no page was served.
require('http').createServer((q, r) => q.headers.cookie ? r.end(String(Buffer.alloc(150 << 20, 1).length)) : setTimeout(() => r.writeHead(302, { Location: '/login' }).end(), 1000)).listen(8080);
