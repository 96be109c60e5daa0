// Codex's calls of the host's tools, from the step that makes them to the step that has their results.
// The helper has set each call's terms. This holds the host's own verdict against them.

import type { PreToolUseResult, SessionState, ToolCheckResult } from 'claude-code'
import type { HostCall, Verdict } from './protocol.ts'
import type { Loop } from './traffic.ts'

/** `original` is the input that a sandbox has been put around. */
type Open = { call: HostCall; loop: Loop; verdict: Verdict; original?: Record<string, unknown> }

/** What this file needs of Claude Code. */
export type Permissions = {
  mode: () => Promise<string>
  check: (tool: string, input: Record<string, unknown>) => Promise<ToolCheckResult>
  /** Undefined on the oldest hosts. */
  state: () => Promise<SessionState | undefined>
  sleep: (ms: number) => Promise<void>
}

const LOOK_MS = 250
/** How long the host lets a command run, unless the call says otherwise. */
const COMMAND_MS = 120_000

export class Calls {
  private readonly open = new Map<string, Open>()

  begin(loop: Loop, calls: HostCall[]): void {
    for (const call of calls) {
      const verdict = { id: call.id, decision: '', by: null, wasSandboxed: false, timedOut: false, wentOn: false }
      this.open.set(call.id, { call, loop, verdict })
    }
  }

  /** Ends the calls of the loop's last step. */
  end(loop: Loop): Open[] {
    const ended = [...this.open.values()].filter((open) => open.loop === loop)
    for (const { call } of ended) this.open.delete(call.id)
    return ended
  }

  /** Puts a command in the sandbox if the user's hooks have had their say, and only the mode would ask about it. */
  async afterHooks(id: string, command: unknown, said: PreToolUseResult, host: Permissions): Promise<PreToolUseResult> {
    const open = this.open.get(id)
    if (!open) return said
    if (said.deny !== undefined || said.ask !== undefined) {
      Object.assign(open.verdict, { decision: said.deny === undefined ? 'ask' : 'deny', by: 'a PreToolUse hook' })
      return said
    }
    const input = said.updatedInput ?? { ...open.call.input, command }
    if (said.allow || open.call.sandboxes.length === 0 || typeof input.command !== 'string') return said
    const [mode, verdict] = await Promise.all([host.mode(), host.check(open.call.name, input)])
    const sandbox = open.call.sandboxes.find(
      ({ modes, only }) => modes.includes(mode) && (only ?? input.command) === input.command,
    )
    if (!sandbox || verdict.decision !== 'ask' || decider(verdict)) return said
    open.original = input
    open.verdict.wasSandboxed = true
    const quoted = `'${input.command.replaceAll("'", `'\\''`)}'`
    return { ...said, updatedInput: { ...input, command: `${sandbox.prefix} ${quoted}` } }
  }

  decide(id: string, verdict: ToolCheckResult): ToolCheckResult {
    const open = this.open.get(id)
    if (!open) return verdict
    const by = open.verdict.by ?? decider(verdict)
    const isModesAlone = verdict.decision === 'ask' && !by
    let decided = verdict
    if (isModesAlone && open.original) decided = { decision: 'allow' }
    else if (isModesAlone && open.call.question) decided = { decision: 'ask', reason: open.call.question }
    Object.assign(open.verdict, { decision: decided.decision, by })
    return decided
  }

  /** Notes that the tool has run. Returns the input as the user's hooks are to see it. */
  ran(id: string, input: unknown, response?: unknown): unknown {
    const open = this.open.get(id)
    if (open)
      Object.assign(open.verdict, {
        decision: 'allow',
        wentOn: !!(response as { backgroundTaskId?: string } | undefined)?.backgroundTaskId,
      })
    return open?.original ?? input
  }

  /** The call's `result`, unless a question about it goes unanswered for too long. */
  async inTime<T>(id: string, result: Promise<T>, host: Permissions): Promise<T | { deny: string }> {
    const open = this.open.get(id)
    if (!open) return result
    let isOver = false
    const overdue = async (): Promise<T | { deny: string }> => {
      for (let waited = 0; !isOver; ) {
        await host.sleep(LOOK_MS)
        const state = await host.state()
        // Where the host does not say whether it waits, an approved command must get its time to run.
        const toRun = state || open.call.name !== 'Bash' ? 0 : Number(open.call.input.timeout ?? COMMAND_MS)
        const isAsking = open.verdict.decision === 'ask' && (state?.status ?? 'waiting') === 'waiting'
        const isToolAsking =
          open.call.name !== 'Agent' && ['sandbox request', 'input needed'].includes(`${state?.waitingFor}`)
        waited = isAsking || isToolAsking ? waited + LOOK_MS : 0
        if (waited < open.call.timeoutMs + toRun || isOver) continue
        open.verdict.timedOut = true
        return { deny: open.call.unanswered }
      }
      return result
    }
    try {
      return await Promise.race([result, overdue().catch(() => result)])
    } finally {
      isOver = true
    }
  }
}

/** What has decided, other than the permission mode. */
function decider({ rule, hook, setting, plugin, ceiling }: ToolCheckResult): string | null {
  if (rule) return `the rule ${rule}`
  if (hook) return `a ${hook} hook`
  if (setting) return `the setting ${setting}`
  if (plugin) return `the plugin ${plugin}`
  return ceiling && ceiling !== 'allow' ? 'your organization' : null
}
