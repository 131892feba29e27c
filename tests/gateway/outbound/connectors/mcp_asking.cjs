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
    while (words.length < forms) {
      // On HTTP, `elicitInput` asks on the session's own stream.
      const asking = server.elicitInput({ message: `${who}, word ${words.length + 1}?`, requestedSchema }, { timeout });
      words.push(await asking.then((answer) => answer.content?.word ?? answer.action, () => "no answer"));
    }
    note(`ended ${who}`);
    return { content: [], structuredContent: { who, words, session } };
  });
  return server;
}

if (port) {
  const transports = new Map();
  const serve = async (request, response) => {
    let transport = transports.get(request.headers["mcp-session-id"]);
    if (!transport) {
      transport = new (sdk("server/streamableHttp").StreamableHTTPServerTransport)({
        sessionIdGenerator: () => crypto.randomUUID(),
        onsessioninitialized: (id) => transports.set(id, transport),
      });
      await newServer().connect(transport);
    }
    await transport.handleRequest(request, response);
  };
  require("http").createServer(serve).listen(port, "127.0.0.1", () => console.error("listening"));
} else {
  newServer().connect(new (sdk("server/stdio").StdioServerTransport)());
}
