// Talking to the gateway. Paths are relative, so the console also works under a proxy's prefix.

const KEY = "agent-reach.key";

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const keepKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

/** Keeps the digits of an integer too long for a double: an approver must see the id that will be sent. */
export function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value,
  );
}

async function request(method, path, body) {
  const headers = { "content-type": "application/json" };
  if (hasKey()) headers.authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  let response;
  try {
    response = await fetch(path, { method, headers, body: JSON.stringify(body), cache: "no-store" });
  } catch {
    const doubt = method === "GET" ? "" : " The request may still have arrived.";
    throw new Error(`The gateway did not answer.${doubt}`);
  }
  const text = await response.text();
  if (response.ok) return parse(text);
  const ours = response.headers.get("content-type") === "application/problem+json";
  const message = ours ? parse(text).detail : `The gateway answered ${response.status}.`;
  if (response.status === 401) dispatchEvent(new CustomEvent("unauthenticated", { detail: message }));
  throw Object.assign(new Error(message), { status: response.status });
}

export const get = (path) => request("GET", path);
export const post = (path, body) => request("POST", path, body);
export const taskPath = (id) => `v1/tasks/${encodeURIComponent(id)}`;
