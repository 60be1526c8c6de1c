// Runs in nginx. Each stage's response is the next one's request, and a failure ends the chain.

// Some releases of njs cannot pass on an empty buffer.
function filled(buffer) {
  return buffer && buffer.length ? buffer : "";
}

function invoke(r) {
  var last = Number(r.variables.stages) - 1;

  function send(stage, body, type) {
    r.variables.stage_type = type || "";
    r.subrequest(`/stage/${stage}/invocations`, { method: "POST", body: body }, function (reply) {
      var replyType = reply.headersOut["Content-Type"];
      if (stage < last && reply.status >= 200 && reply.status < 300) {
        send(stage + 1, filled(reply.responseBuffer), replyType);
        return;
      }
      r.headersOut["Content-Type"] = replyType || "application/octet-stream";
      r.return(reply.status, filled(reply.responseBuffer));
    });
  }

  send(0, filled(r.requestBuffer), r.headersIn["Content-Type"]);
}

function ping(r) {
  var last = Number(r.variables.stages) - 1;

  function ask(stage) {
    r.subrequest(`/stage/${stage}/ping`, function (reply) {
      if (stage < last && reply.status === 200) {
        ask(stage + 1);
      } else {
        r.return(reply.status === 200 ? 200 : 503);
      }
    });
  }

  ask(0);
}

export default { invoke, ping };
