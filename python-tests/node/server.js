// A server on the TypeScript SDK 1.x, on stdio; `--port 0` serves HTTP, with sessions.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const text = (value) => ({ type: "text", text: String(value) });

function build() {
  const server = new McpServer({ name: "peer", version: "1" });
  const inputSchema = { a: z.number().int(), b: z.number().int() };
  server.registerTool(
    "add",
    { description: "Add two integers.", inputSchema, outputSchema: { result: z.number() } },
    ({ a, b }) => ({ content: [text(a + b)], structuredContent: { result: a + b } }),
  );
  server.registerTool("ask", {}, async () => {
    const requestedSchema = { type: "object", properties: { name: { type: "string" } } };
    const answer = await server.server.elicitInput({ message: "Who?", requestedSchema });
    return { content: [text(answer.content.name)] };
  });
  server.registerResource("note", "note://today", {}, (uri) => ({ contents: [{ uri: uri.href, text: "Buy milk" }] }));
  server.registerPrompt("greet", { argsSchema: { name: z.string() } }, ({ name }) => ({
    messages: [{ role: "user", content: text(`Hello, ${name}`) }],
  }));
  return server;
}

if (process.argv.includes("--port")) {
  const sessions = new Map();
  const listener = createServer(async (request, response) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      const onsessioninitialized = (id) => sessions.set(id, transport);
      transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
      await build().connect(transport);
    }
    await transport.handleRequest(request, response);
  });
  listener.listen(0, "127.0.0.1", () => console.error(`http://127.0.0.1:${listener.address().port}/mcp`));
} else {
  await build().connect(new StdioServerTransport());
}
