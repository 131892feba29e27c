// An MCP 2025 server on the TypeScript SDK, whose tool asks in the middle of a call.
// Arguments: a script beside which the SDK is installed, a file for events, and a port unless it is on stdio.
const [beside, events, port] = process.argv.slice(2);
const sdk = (name) => require("module").createRequire(beside)(`@modelcontextprotocol/sdk/${name}.js`);
const { CallToolRequestSchema, ListToolsRequestSchema } = sdk("types");
const note = (event) => require("fs").appendFileSync(events, `${event}\n`);
const requestedSchema = { type: "object", properties: { word: { type: "string" } }, required: ["word"] };

function newServer() {
  const server = new (sdk("server/index").Server)({ name: "asking", version: "1" }, { capabilities: { tools: {} } });
  const session = crypto.randomUUID();
  server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: [{ name: "pay", inputSchema: { type: "object" } }] }));
  server.setRequestHandler(CallToolRequestSchema, async ({ params }, call) => {
    const { who, forms = 1, timeout = 600000 } = params.arguments;
    const words = [];
    note(`began ${who}`);
    call.signal.addEventListener("abort", () => note(`cancelled ${who}`));
    // The test makes this file to have the tool stop waiting.
    const patience = new AbortController();
    const looking = setInterval(() => require("fs").existsSync(`${events}.${who}`) && patience.abort(), 20).unref();
    while (words.length < forms) {
      // On HTTP, `elicitInput` asks on the session's own stream.
      const form = { message: `${who}, word ${words.length + 1}?`, requestedSchema };
      const asking = server.elicitInput(form, { timeout, signal: patience.signal });
      words.push(await asking.then((answer) => answer.content?.word ?? answer.action, () => "no answer"));
    }
    clearInterval(looking);
    note(`ended ${who}`);
    return { content: [], structuredContent: { who, words, session } };
  });
  return server;
}

if (port) {
  const transports = new Map();
  const calls = new Map();
  const serve = async (request, response) => {
    const body = request.method === "POST" ? await require("stream/consumers").json(request) : undefined;
    const session = request.headers["mcp-session-id"];
    const user = request.headers["x-user"];
    if (body?.result) note(`answer of ${user}`);
    if (request.method === "GET" && user) {
      const writeHead = response.writeHead.bind(response);
      response.writeHead = (status, ...rest) => {
        if (status === 200) note(`open stream of ${user}`);
        return writeHead(status, ...rest);
      };
    }
    if (request.method === "DELETE") note(`closed ${calls.get(session)?.who}`);
    if (body?.method === "tools/call") calls.set(session, { who: body.params.arguments.who, response });
    // These words in an answer make the server misbehave.
    const word = body?.result?.content?.word;
    if (word === "refuse") return response.writeHead(503).end();
    if (word === "hang up") calls.get(session).response.destroy();
    if (request.url === "/cut") {
      transports.forEach((each) => each.closeStandaloneSSEStream());
      return response.end();
    }
    let transport = transports.get(session);
    if (!transport) {
      transport = new (sdk("server/streamableHttp").StreamableHTTPServerTransport)({
        sessionIdGenerator: () => crypto.randomUUID(),
        onsessioninitialized: (id) => transports.set(id, transport),
      });
      await newServer().connect(transport);
    }
    await transport.handleRequest(request, response, body);
  };
  require("http").createServer(serve).listen(port, "127.0.0.1", () => console.error("listening"));
} else {
  newServer().connect(new (sdk("server/stdio").StdioServerTransport)());
}
