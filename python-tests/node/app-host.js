// A host of MCP Apps that runs in a browser: the official client and the official bridge.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import * as apps from "@modelcontextprotocol/ext-apps/app-bridge";

const info = { name: "host", version: "1" };
// What a page that declares no domains may do.
const POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

window.showApp = async (url, name) => {
  const extensions = { "io.modelcontextprotocol/ui": { mimeTypes: [apps.RESOURCE_MIME_TYPE] } };
  const client = new Client(info, { capabilities: { extensions } });
  await client.connect(new StreamableHTTPClientTransport(new URL(url)));
  const { tools } = await client.listTools();
  const uri = apps.getToolUiResourceUri(tools.find((tool) => tool.name === name));
  const [page] = (await client.readResource({ uri })).contents;
  const result = await client.callTool({ name, arguments: {} });

  const frame = document.querySelector("iframe");
  const bridge = new apps.AppBridge(client, info, { serverTools: {} }, { hostContext: { theme: "light" } });
  bridge.addEventListener("sizechange", ({ height }) => (frame.style.height = `${height}px`));
  bridge.addEventListener("initialized", async () => {
    await bridge.sendToolInput({ arguments: {} });
    await bridge.sendToolResult(result);
  });
  await bridge.connect(new apps.PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = page.text.replace("<title>", `<meta http-equiv="Content-Security-Policy" content="${POLICY}"><title>`);
  return {
    extensions: client.getServerCapabilities().extensions,
    hidden: tools.filter(apps.isToolVisibilityAppOnly).map((tool) => tool.name),
    isApp: page.mimeType === apps.RESOURCE_MIME_TYPE,
    meta: page._meta,
  };
};
