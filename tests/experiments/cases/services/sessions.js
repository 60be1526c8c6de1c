// Steps: kubetrial check deployment/web --path /work --rate 5 --set memory=256Mi
// Right: it holds. Each request's session is kept for two minutes, so memory climbs, and then levels off.
require('http').createServer((q, r) => {
  const session = Buffer.alloc(50 << 10, 1);
  setTimeout(() => session.fill(0), 120e3);
  setTimeout(() => r.end('ok'), 200);
}).listen(8080);
