// Claude's own calls while a night is open. They are reported to the helper, and none waits on a dialog for ever.

import type { PermissionRequestDecision, SessionState, ToolCallResult } from 'claude-code'
import { find, ignore } from './helper.ts'
import type { CallResult, ClaudesCall, Event, Place, Request } from './protocol.ts'
import type { Loop } from './traffic.ts'

type Input = Record<string, unknown>
type Patience = Extract<Event, { type: 'patience' }>
type Open = { loop: Loop; call: ClaudesCall; refusal?: string }
/** The result of Bash, or of Monitor. A to-do has a `taskId` too, but no `timeoutMs`. */
type Shell = { backgroundTaskId?: string; taskId?: string; timeoutMs?: number; returnCodeInterpretation?: string }

/** What this file needs of Claude Code. */
export type CallsHost = {
  ask: (request: Request) => Promise<Event[]>
  place: (loop: Loop) => Promise<Place>
  /** Undefined on the oldest hosts. */
  state: () => Promise<SessionState | undefined>
  sleep: (ms: number) => Promise<void>
  showByline: (byline: string, timeoutMs: number) => void
}

/** Calls that follow each other sooner than this share a checkpoint. No person changes a file in between. */
const CHECKPOINT_MS = 2_000
const LOOK_MS = 500
const RESULT_START = 200
const MAX_UNREPORTED = 1_000
/** The dialogs that a tool opens by itself. No hook hears of them. */
const TOOLS_OWN = ['sandbox request', 'input needed', 'goal proposal']

export class ClaudesCalls {
  /** The tasks that the night has left in the background, whoever was thinking. */
  readonly tasks = new Set<string>()
  private readonly open = new Set<Open>()
  private ended: ClaudesCall[] = []
  private reporting: Promise<unknown> | undefined
  private checkpoint = { at: 0, folder: '' }

  noteTask(result: ToolCallResult): void {
    const id = taskOf(result)
    if (id && this.tasks.size < MAX_UNREPORTED) this.tasks.add(id)
  }

  /** Makes the call behind a checkpoint. */
  async watch<T extends ToolCallResult>(
    { loop, tool, input, signal }: { loop: Loop; tool: string; input: Input; signal: { aborted: boolean } },
    run: () => Promise<T>,
    host: CallsHost,
  ): Promise<T | { deny: string }> {
    const place = await host.place(loop)
    const folder = place.isSubagents ? place.shellFolder : place.project
    if (Date.now() - this.checkpoint.at >= CHECKPOINT_MS || folder !== this.checkpoint.folder) {
      this.checkpoint = { at: Date.now(), folder }
      void this.report(host, place)
    }
    await this.reporting
    const began = Date.now()
    const call = { tool, input, place, began, ended: began, result: null, wasAsked: false, wasUnanswered: false }
    const open: Open = { loop, call }
    this.open.add(open)
    try {
      const running = run()
      const refused = this.overdue(open, host).catch(() => undefined)
      const result = (await Promise.race([running, refused])) ?? (await running)
      const { text, ...rest } = resultOf(result)
      // A command that Esc has ended has no result of its own.
      if (!signal.aborted) open.call.result = { ...rest, text: text.slice(0, RESULT_START) }
      open.call.wasUnanswered = rest.failed && !!open.refusal && text.includes(open.refusal)
      return result
    } finally {
      this.open.delete(open)
      if (this.ended.length < MAX_UNREPORTED) this.ended.push({ ...open.call, ended: Date.now() })
    }
  }

  /** Reports what the helper has not heard of, before someone else acts. */
  async flush(host: CallsHost): Promise<void> {
    this.checkpoint.at = 0
    if (this.ended.length > 0 || this.open.size > 0) void this.report(host, null)
    await this.reporting
  }

  /** Declines the dialog about a call once its time is up. If the user has answered by then, the host ignores that. */
  async decideInTime(
    loop: Loop,
    tool: string,
    input: unknown,
    host: CallsHost,
  ): Promise<PermissionRequestDecision | undefined> {
    const unasked = [...this.open].filter((it) => it.loop === loop && it.call.tool === tool && !it.call.wasAsked)
    const isSame = ({ call }: Open): boolean =>
      ['command', 'file_path'].every((key) => call.input[key] === (input as Input)[key])
    const open = unasked.find(isSame) ?? unasked[0]
    const patience = open && (await this.announce(open, host))
    if (!patience) return undefined
    const isOverdue = await lasts(() => this.open.has(open), patience, host)
    return isOverdue ? { behavior: 'deny', message: patience.refusal } : undefined
  }

  private report(host: CallsHost, next: Place | null): Promise<unknown> {
    const send = async (): Promise<void> => {
      const ended = this.ended.splice(0)
      const underWay = [...this.open].map(({ call }) => ({ ...call, ended: Date.now() }))
      await host.ask({ type: 'claudesCalls', calls: [...ended, ...underWay], next })
    }
    this.reporting = (this.reporting ?? Promise.resolve()).then(send).catch(ignore)
    return this.reporting
  }

  private async announce(open: Open, host: CallsHost): Promise<Patience | undefined> {
    open.call.wasAsked = true
    const patience = find(await host.ask({ type: 'dialog', tool: open.call.tool }), 'patience')
    if (!patience) return undefined
    open.refusal = patience.refusal
    host.showByline(patience.byline, patience.timeoutMs)
    return patience
  }

  /** Resolves with a refusal if the tool's own dialog goes unanswered, and else with nothing once the call has ended. */
  private async overdue(open: Open, host: CallsHost): Promise<{ deny: string } | undefined> {
    const isAsking = async (): Promise<boolean> => {
      const waitingFor = this.open.has(open) && `${(await host.state())?.waitingFor}`
      // Claude's questions wait for input too, and a hook has heard of those.
      const isHeard = waitingFor === 'input needed' && [...this.open].some((it) => it !== open && it.call.wasAsked)
      return !!waitingFor && TOOLS_OWN.includes(waitingFor) && !isHeard
    }
    while (this.open.has(open) && !['Agent', 'AskUserQuestion', 'ExitPlanMode'].includes(open.call.tool)) {
      await host.sleep(LOOK_MS)
      const patience = (await isAsking()) && (await this.announce(open, host))
      if (patience && (await lasts(isAsking, patience, host))) return { deny: patience.refusal }
    }
    return undefined
  }
}

/** Whether something `holds` for all of the time that the user has. The machine's sleep does not count. */
async function lasts(
  holds: () => boolean | Promise<boolean>,
  { timeoutMs }: Patience,
  host: CallsHost,
): Promise<boolean> {
  for (let waited = 0; waited < timeoutMs; waited += LOOK_MS) {
    await host.sleep(LOOK_MS)
    if (!(await holds())) return false
  }
  return true
}

/** The task that a call has left in the background. */
export function taskOf(result: ToolCallResult): string | undefined {
  const shell = result.result as Shell | undefined
  return shell?.backgroundTaskId ?? (shell?.timeoutMs === undefined ? undefined : shell.taskId)
}

export function resultOf(result: ToolCallResult): CallResult {
  const shell = result.result as Shell | undefined
  return {
    text: result.deny ?? result.text ?? '',
    failed: result.deny !== undefined || !!result.isError,
    goesOn: !!taskOf(result),
    isExcused: !!shell?.returnCodeInterpretation,
  }
}
