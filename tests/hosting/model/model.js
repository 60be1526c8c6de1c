function invoke(r) {
  var answer = Buffer.from(process.env.ANSWER + (process.env.DATA || ""));
  var body = r.requestText ? Buffer.concat([r.requestBuffer, answer]) : answer;
  r.headersOut["Content-Type"] = `${r.headersIn["Content-Type"]}+`;
  r.return(r.requestText === `refuse${process.env.ANSWER}` ? 422 : 200, body);
}

export default { invoke };
