// Uses desk.py through an official TypeScript client, and prints what came back.
// Usage: client.js (client | sdk) (URL | COMMAND...)

const [library, ...target] = process.argv.slice(2);
const isSse = target[0].endsWith("/sse");
const info = { name: "test", version: "1" };
const capabilities = { elicitation: {}, sampling: {}, roots: {} };
const answers = {
  "elicitation/create": { action: "accept", content: { value: "Ada" } },
  "sampling/createMessage": { role: "assistant", model: "m", content: { type: "text", text: "Hello" } },
  "roots/list": { roots: [{ uri: "file:///project" }] },
};

async function current() {
  const { Client, SSEClientTransport, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const versionNegotiation = isSse ? undefined : { mode: { pin: "2026-07-28" } };
  const client = new Client(info, { capabilities, versionNegotiation });
  for (const [method, answer] of Object.entries(answers)) client.setRequestHandler(method, () => answer);
  return [client, isSse ? SSEClientTransport : StreamableHTTPClientTransport, StdioClientTransport];
}

async function older() {
  const load = (path) => import(`@modelcontextprotocol/sdk/${path}.js`);
  const types = await load("types");
  const client = new (await load("client/index")).Client(info, { capabilities });
  for (const schema of [types.ElicitRequestSchema, types.CreateMessageRequestSchema, types.ListRootsRequestSchema]) {
    client.setRequestHandler(schema, ({ method }) => answers[method]);
  }
  const { StreamableHTTPClientTransport } = await load("client/streamableHttp");
  const Http = isSse ? (await load("client/sse")).SSEClientTransport : StreamableHTTPClientTransport;
  return [client, Http, (await load("client/stdio")).StdioClientTransport];
}

const [client, Http, Stdio] = await (library === "sdk" ? older() : current());
const [command, ...args] = target;
await client.connect(command.startsWith("http") ? new Http(new URL(command)) : new Stdio({ command, args, env: process.env }));

const call = (name, given = {}) => client.callTool({ name, arguments: given });
const read = async (uri) => (await client.readResource({ uri })).contents[0].text;
console.log(
  JSON.stringify({
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    sum: (await call("add", { a: 2, b: 3 })).structuredContent,
    ticket: (await call("open_ticket", { id: 1, tag: "new" })).structuredContent,
    refused: (await call("add", { a: "many", b: 3 })).isError,
    interviews: [(await call("interview")).content[0].text, (await call("interview_async")).content[0].text],
    resources: (await client.listResources()).resources.map((resource) => resource.uri),
    templates: (await client.listResourceTemplates()).resourceTemplates.map((template) => template.uriTemplate),
    read: [await read("notes://today"), await read("ticket://7")],
    prompts: (await client.listPrompts()).prompts.map((prompt) => prompt.name),
    prompt: (await client.getPrompt({ name: "triage", arguments: { id: "7" } })).messages[0].content.text,
  }),
);
await client.close();
