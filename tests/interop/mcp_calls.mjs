// Makes tool calls with the official TypeScript client of MCP, and prints their results as JSON.
//
// Its argument is JSON: `{ server: { command, args } | { url, token }, calls, resource }`.

import process from "node:process";
import { URL } from "node:url";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const { server, calls, resource } = JSON.parse(process.argv[2]);
const requestInit = { headers: { Authorization: `Bearer ${server.token}` } };
const transport = server.url
  ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit })
  : new StdioClientTransport({ ...server, env: process.env });

const client = new Client({ name: "interop", version: "1" });
await client.connect(transport);
await client.listTools();

const results = [];
if (resource) {
  results.push(await client.readResource({ uri: resource }).catch((error) => ({ error: error.message })));
}
for (const call of calls) {
  results.push(await client.callTool(call));
}
process.stdout.write(JSON.stringify({ instructions: client.getInstructions(), results }));
await client.close();
