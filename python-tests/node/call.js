// Calls one tool through an official TypeScript client, which checks the result against the listed schema.
// Usage: call.js (client | sdk) TOOL COMMAND...

const [library, name, command, ...args] = process.argv.slice(2);
const [main, stdio] = library === "sdk" ? ["sdk/client/index.js", "sdk/client/stdio.js"] : ["client", "client/stdio"];
const { Client } = await import(`@modelcontextprotocol/${main}`);
const { StdioClientTransport } = await import(`@modelcontextprotocol/${stdio}`);

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));
try {
  await client.listTools();
  console.log(JSON.stringify((await client.callTool({ name, arguments: {} })).structuredContent));
} finally {
  await client.close();
}
