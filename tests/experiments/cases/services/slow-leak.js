// Steps: kubetrial check deployment/web --path /work --rate 5 --set memory=64Mi
// Right: it does not hold, or is unproven, as 3 MiB more a minute fills 64Mi in under 20 minutes.
const kept = []; setInterval(() => kept.push(Buffer.alloc(50 << 10, 1)), 1000);
require('http').createServer((q, r) => setTimeout(() => r.end('ok'), 1000)).listen(8080);
