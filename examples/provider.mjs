// A provider in JavaScript, over the gateway's HTTP API: node examples/provider.mjs
const { REACH_URL = "http://127.0.0.1:8400", REACH_API_KEY } = process.env;
const provider = `node-${process.pid}-${Date.now()}`;
const name = "text.reverse";
const running = new Map(); // task id -> version

async function send(method, path, body) {
  const headers = REACH_API_KEY ? { authorization: `Bearer ${REACH_API_KEY}` } : {};
  const response = await fetch(`${REACH_URL}/v1/${path}`, { method, headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

const heartbeat = () =>
  send("POST", "providers/heartbeat", {
    provider,
    capabilities: [name],
    running: [...running].map(([task_id, version]) => ({ task_id, version })),
  });

await heartbeat();
setInterval(() => heartbeat().catch(console.error), 1000);
await send("PUT", "capabilities", {
  capabilities: [{
    name,
    summary: "Write a text backwards",
    idempotent: true,
    parameters: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
    endpoint: { type: "provider" },
  }],
});
console.log(`${name} is ready`);

for (;;) {
  const { jobs } = await send("POST", "providers/claim", { provider, capability: name, wait_s: 10 });
  for (const { task_id, version, arguments: { text } } of jobs) {
    running.set(task_id, version);
    const result = { reversed: [...text].reverse().join("") };
    await send("POST", "providers/complete", { task_id, version, result });
    running.delete(task_id);
  }
}
