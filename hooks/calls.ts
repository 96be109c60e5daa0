// Codex's calls of the host's tools, from the step that makes them to the step that has their results.
// This reports what the host thinks of each, and carries out the helper's ruling.

import type {
  PermissionRequestDecision,
  PreToolUseResult,
  SessionState,
  ToolCheckInput,
  ToolCheckResult,
} from 'claude-code'
import { find, optional } from './helper.ts'
import type { Appeal, CheckedCall, Decider, Event, Gates, HostCall, HostVerdict, Ruling, Verdict } from './protocol.ts'
import type { Loop } from './traffic.ts'

type Input = Record<string, unknown>
/** `input` is the call's as the user's hooks have left it. */
type Open = { call: HostCall; loop: Loop; verdict: Verdict; input: Input; ruling?: Ruling }

/** What this file needs of Claude Code. */
export type Permissions = {
  check: (tool: string, input: Input) => Promise<ToolCheckResult>
  shellFolder: () => Promise<string>
  appeal: (appeal: Appeal) => Promise<Event[]>
  /** Undefined on the oldest hosts. */
  state: () => Promise<SessionState | undefined>
  stillAsked: (id: string, at: number) => Promise<unknown>
  sleep: (ms: number) => Promise<void>
}

const LOOK_MS = 250
const STILL_ASKED_MS = 1000
/** How long the host lets a command run, unless the call says otherwise. */
const COMMAND_MS = 120_000
/** The calls, and then the parts of those that are scripts. */
const CHECK_ROUNDS = 2
const WRAPPERS_KEPT = 256

export class Calls {
  /** The messages with the results of a loop's calls, where a compaction is about to take them from the chat. */
  readonly results = new Map<Loop, readonly unknown[]>()
  private readonly open = new Map<string, Open>()
  /** The real command of each task in the background, by the wrapper that the host knows it as. */
  private readonly wrappers = new Map<string, string>()

  begin(loop: Loop, calls: HostCall[]): void {
    for (const call of calls) {
      const verdict = {
        id: call.id,
        decision: null,
        by: null,
        advice: null,
        timedOut: false,
        wentOn: false,
        isExcused: false,
      }
      this.open.set(call.id, { call, loop, verdict, input: call.input })
    }
  }

  isWaiting(loop: Loop): boolean {
    return [...this.open.values()].some((open) => open.loop === loop)
  }

  /** Ends the calls of the loop's last step. */
  end(loop: Loop): Open[] {
    this.results.delete(loop)
    const ended = [...this.open.values()].filter((open) => open.loop === loop)
    for (const { call } of ended) this.open.delete(call.id)
    return ended
  }

  /** The input of a patch's call as it was given. The host strips the spaces from the ends of its lines. */
  exactInput(id: string): Input {
    const call = this.open.get(id)?.call
    return call?.isOfPatch && call.name !== 'Bash' ? call.input : {}
  }

  /** Gets the ruling on a call, once the user's hooks have `said` their part. `command` is the one that they saw. */
  async afterHooks(
    id: string,
    command: unknown,
    said: PreToolUseResult,
    gates: Gates,
    host: Permissions,
  ): Promise<PreToolUseResult> {
    const open = this.open.get(id)
    if (!open) return said
    if (said.deny !== undefined || said.ask !== undefined) {
      open.verdict.decision = said.deny === undefined ? 'ask' : 'deny'
      open.verdict.by = { kind: 'hook', name: 'PreToolUse' }
      return said
    }
    const tool = open.call.name
    const input = said.updatedInput ?? (command === undefined ? open.call.input : { ...open.call.input, command })
    // The host cannot check a tool that only a subagent has.
    const checked = said.allow ? ({ decision: 'allow' } as const) : await optional(() => host.check(tool, input))
    const verdict = reported(checked ?? { decision: 'ask' })
    if (gates === 'judged' && !open.call.needsRuling && (verdict.decision !== 'ask' || verdict.by)) return said

    const appeal = { id, agent: open.loop || null, tool, input, verdict, gates, shellFolder: await host.shellFolder() }
    let reply = await host.appeal({ ...appeal, partVerdicts: null })
    const parts = find(reply, 'needVerdicts')?.commands.map((part) => host.check('Bash', { command: part }))
    if (parts) reply = await host.appeal({ ...appeal, partVerdicts: (await Promise.all(parts)).map(reported) })
    const { ruling, advice } = find(reply, 'ruling') ?? {}
    if (!ruling || !advice) {
      if (gates === 'unjudged') return { ask: 'One of your hooks gave no verdict on this.' }
      const isUnchecked = open.call.needsRuling && verdict.decision !== 'deny'
      return isUnchecked ? { ask: 'Nightshift could not check what this call reads or overwrites.' } : said
    }
    Object.assign(open, { input, ruling })
    open.verdict.advice = advice
    const wrapped = ruling.type === 'run' && ruling.proviso === 'none' && ruling.wrapped
    return wrapped ? { ...said, updatedInput: wrapped } : said
  }

  decide({ tool_use_id: id = '', isReadOnly, approver }: ToolCheckInput, verdict: ToolCheckResult): ToolCheckResult {
    const open = this.open.get(id)
    if (!open) return verdict
    const { ruling } = open
    const runs = ruling?.type === 'run' && (ruling.proviso === 'none' || (ruling.proviso === 'onlyReads' && isReadOnly))
    // The host has ruled on the real command already. What its rules make of the wrapper does not count.
    const isWrapped = !!runs && !!ruling.wrapped
    const by = open.verdict.by ?? (isWrapped ? null : decider(verdict))
    let decided = verdict
    if (isWrapped || (runs && verdict.decision === 'ask' && !by)) decided = { decision: 'allow' }
    if (ruling?.type === 'ask' && verdict.decision !== 'deny') decided = { decision: 'ask', reason: ruling.question }
    Object.assign(open.verdict, { decision: decided.decision, by: decided.decision === verdict.decision ? by : null })
    return ruling?.type === 'ask' && ruling.refusesIfAlone && !approver ? { ...decided, decision: 'deny' } : decided
  }

  /** The answer to a permission request that the user's hooks have left open, if a ruling has waited for them. */
  afterPermissionHooks(loop: Loop, tool: string, input: unknown): PermissionRequestDecision | undefined {
    for (const { call, ruling, ...open } of this.open.values()) {
      const isIt = open.loop === loop && call.name === tool && open.input.command === (input as Input).command
      if (!isIt || open.verdict.decision !== 'ask' || open.verdict.by || ruling?.type !== 'run') continue
      open.verdict.decision = 'allow'
      return { behavior: 'allow', ...(ruling.wrapped && { updatedInput: ruling.wrapped }) }
    }
    return undefined
  }

  /** The stand-in's call that a permission request is about. */
  askedAbout(loop: Loop, tool: string, input: unknown): HostCall | undefined {
    const isIt = (open: Open): boolean =>
      open.loop === loop &&
      open.call.name === tool &&
      open.verdict.decision !== 'allow' &&
      ['command', 'file_path'].every((key) => open.input[key] === (input as Input)[key])
    return [...this.open.values()].find(isIt)?.call
  }

  /** Notes that the tool has run. Returns the input as the user's hooks are to see it. */
  ran(id: string, input: unknown, response?: unknown): unknown {
    const open = this.open.get(id)
    if (!open) return input
    const shell = response as { backgroundTaskId?: string; returnCodeInterpretation?: string } | undefined
    const wentOn = !!shell?.backgroundTaskId
    Object.assign(open.verdict, { decision: 'allow', wentOn, isExcused: !!shell?.returnCodeInterpretation })
    const wrapper = open.ruling?.type === 'run' ? open.ruling.wrapped?.command : undefined
    if (wrapper === undefined || wrapper !== (input as Input).command) return input
    if (wentOn || open.call.name !== 'Bash') this.wrappers.set(`${wrapper}`, `${open.input.command}`)
    for (const oldest of this.wrappers.keys()) if (this.wrappers.size > WRAPPERS_KEPT) this.wrappers.delete(oldest)
    return open.input
  }

  /** The `result` of stopping a task, with its real command in the place of its wrapper. */
  unwrapped<T extends { message: string; command?: string }>(result: T): T | undefined {
    const command = this.wrappers.get(result.command ?? '')
    if (command === undefined) return undefined
    return { ...result, command, message: result.message.replace(`${result.command}`, () => command) }
  }

  /** The call's `result`, unless a question about it goes unanswered for too long. */
  async inTime<T>(id: string, result: Promise<T>, host: Permissions): Promise<T | { deny: string }> {
    const open = this.open.get(id)
    if (!open) return result
    let isOver = false
    const overdue = async (): Promise<T | { deny: string }> => {
      for (let waited = 0; !isOver; ) {
        await host.sleep(LOOK_MS)
        const [at, state] = [Date.now(), await host.state()]
        // Where the host does not say whether it waits, an approved command must get its time to run.
        const toRun = state || open.call.name !== 'Bash' ? 0 : Number(open.call.input.timeout ?? COMMAND_MS)
        const isAsking = open.verdict.decision === 'ask' && (state?.status ?? 'waiting') === 'waiting'
        const isToolAsking =
          open.call.name !== 'Agent' && ['sandbox request', 'input needed'].includes(`${state?.waitingFor}`)
        waited = isAsking || isToolAsking ? waited + LOOK_MS : 0
        if (state && isAsking && waited % STILL_ASKED_MS === LOOK_MS * 2) await host.stillAsked(id, at)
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

/** The helper's last reply, once it has had each verdict that it asks for. */
export async function withChecks(
  first: Event[],
  host: Permissions,
  askAgain: (checked: CheckedCall[]) => Promise<Event[]>,
): Promise<Event[]> {
  const checked: CheckedCall[] = []
  let reply = first
  for (let round = 0; round < CHECK_ROUNDS; round++) {
    const calls = find(reply, 'needChecks')?.calls
    if (!calls) break
    for (const call of calls) {
      const verdict = await host.check(call.tool, call.input).catch((): ToolCheckResult => ({ decision: 'deny' }))
      checked.push({ ...call, verdict: reported(verdict) })
    }
    reply = await askAgain(checked)
  }
  return reply
}

function reported(verdict: ToolCheckResult): HostVerdict {
  return { decision: verdict.decision, by: decider(verdict), reason: verdict.reason ?? '' }
}

function decider({ rule, hook, setting, plugin, ceiling }: ToolCheckResult): Decider | null {
  if (rule) return { kind: 'rule', name: rule }
  if (hook) return { kind: 'hook', name: hook }
  if (setting) return { kind: 'setting', name: setting }
  if (plugin) return { kind: 'plugin', name: plugin }
  return ceiling && ceiling !== 'allow' ? { kind: 'organization' } : null
}
