// Drives an MCP server with the official SDK. Arguments: the SDK's npm prefix, then the server's command.
// Each line on stdin is a list of calls to make at once, or null to list the tools; each gets one line back.

import { createRequire } from 'node:module'
import { createInterface } from 'node:readline'

const [prefix, command, ...args] = process.argv.slice(2)
const require = createRequire(`${prefix}/`)
const { Client } = require('@modelcontextprotocol/sdk/client/index.js')
const { StdioClientTransport } = require('@modelcontextprotocol/sdk/client/stdio.js')

const client = new Client({ name: 'testkit', version: '0' })
await client.connect(new StdioClientTransport({ command, args, env: process.env }))
for await (const line of createInterface({ input: process.stdin })) {
  const calls = JSON.parse(line)
  console.log(
    JSON.stringify(await (calls ? Promise.all(calls.map((call) => client.callTool(call))) : client.listTools())),
  )
}
await client.close()
