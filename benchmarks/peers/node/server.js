// The TypeScript SDK at its fastest: plain node:http, JSON replies, and schemas that are made once.
import { McpServer, createMcpHandler } from '@modelcontextprotocol/server';
import { z } from 'zod';

const add = {
  description: 'Add two integers.',
  inputSchema: z.object({ a: z.int(), b: z.int() }),
  outputSchema: z.object({ result: z.int() }),
};
const echo = { description: 'Return the text.', inputSchema: z.object({ text: z.string() }) };
const sum = ({ a, b }) => ({ content: [{ type: 'text', text: `${a + b}` }], structuredContent: { result: a + b } });

// Over HTTP the SDK asks for a new server for each request.
function makeServer() {
  const server = new McpServer({ name: 'bench', version: '0.0.0' });
  for (let number = 2; number < Number(process.env.BENCH_TOOLS); number++) {
    server.registerTool(`add${number}`, add, sum);
  }
  server.registerTool('add', add, sum);
  server.registerTool('echo', echo, ({ text }) => ({ content: [{ type: 'text', text }] }));
  return server;
}

if (process.env.BENCH_PORT) {
  const { createServer } = await import('node:http');
  const { toNodeHandler } = await import('@modelcontextprotocol/node');
  const handler = toNodeHandler(createMcpHandler(makeServer, { responseMode: 'json' }));
  createServer(handler).listen(Number(process.env.BENCH_PORT), '127.0.0.1');
} else {
  const { serveStdio } = await import('@modelcontextprotocol/server/stdio');
  serveStdio(makeServer);
}
