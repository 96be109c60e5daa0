// Puts OpenCode in Nightshift's room. `nightshift room join` writes this file, and `nightshift room leave` removes it.

import { execFile } from 'node:child_process'

const PROGRAM = 'room-hook'
const SERVER = 'nightshift-room'
const WRITERS = ['edit', 'multiedit', 'write', 'patch', 'apply_patch', 'bash']

export const NightshiftRoom = async ({ client, directory }) => {
  // Each subagent's session, with the chat that it works for.
  const parents = new Map()
  const chats = new Set()

  // A hook that fails has nothing to say, and never holds up OpenCode.
  const hook = (event, session, fields) =>
    new Promise((resolve) => {
      const child = execFile(PROGRAM, ['room', 'hook', 'opencode'], { timeout: 3000 }, (_, output) => {
        try {
          resolve(JSON.parse(output))
        } catch {
          resolve({})
        }
      })
      const chat = parents.get(session)
      const who = chat ? { session_id: chat, agent_id: session } : { session_id: session }
      child.stdin?.on('error', () => {})
      child.stdin?.end(JSON.stringify({ hook_event_name: event, cwd: directory, ...who, ...fields }))
    })
  const call = ({ tool, callID }, args) => ({ tool_name: tool, tool_input: args, tool_use_id: callID })
  const end = (chat) => chats.delete(chat) && hook('SessionEnd', chat)

  return {
    config: async (config) => {
      config.mcp = { [SERVER]: { type: 'local', command: [PROGRAM, 'room', 'mcp'] }, ...config.mcp }
      // A reply carries whatever the model writes to another person, so the user is asked for that.
      const rules = typeof config.permission === 'string' ? { '*': config.permission } : { ...config.permission }
      if (rules['*'] !== 'deny') rules[`${SERVER}_reply_to_teammate`] ??= 'ask'
      config.permission = rules
    },

    'chat.message': async ({ sessionID }, { message, parts }) => {
      if (parents.has(sessionID) || parts.length === 0) return
      chats.add(sessionID)
      const typed = parts.filter((part) => part.type === 'text' && !part.synthetic).map((part) => part.text)
      const { additionalContext: text } = await hook('UserPromptSubmit', sessionID, { prompt: typed.join('\n') })
      const id = `${parts.at(-1).id}room`
      if (text) parts.push({ id, sessionID, messageID: message.id, type: 'text', text, synthetic: true })
    },

    'tool.execute.before': async (input, { args }) => {
      if (!WRITERS.includes(input.tool) && !input.tool.startsWith(SERVER)) return
      const { decision, reason } = await hook('PreToolUse', input.sessionID, call(input, args))
      if (decision === 'deny') throw new Error(reason)
    },

    'tool.execute.after': async (input, result) => {
      if (!WRITERS.includes(input.tool)) return
      const { additionalContext } = await hook('PostToolUse', input.sessionID, call(input, input.args))
      if (additionalContext) result.output += `\n\n${additionalContext}`
    },

    event: async ({ event: { type, properties } }) => {
      const { info, sessionID } = properties ?? {}
      if (type === 'session.created' && info.parentID) parents.set(info.id, parents.get(info.parentID) ?? info.parentID)
      if (type === 'session.deleted') await end(info.id)
      if (type === 'session.idle' && chats.has(sessionID)) {
        const { systemMessage: message } = await hook('Stop', sessionID)
        if (message) await client.tui.showToast({ body: { message, variant: 'warning', duration: 20000 } })
      }
    },

    dispose: () => Promise.all([...chats].map(end)),
  }
}
