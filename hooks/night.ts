// What the helper has the host do for a night: set the goal, run the check, wind the work up, move from task to
// task, and keep the chat alive.

import type { ToolCallResult } from 'claude-code'
import { type Permissions, withChecks } from './calls.ts'
import { ClaudesCalls, resultOf, taskOf } from './claudes-calls.ts'
import { find, ignore, optional } from './helper.ts'
import { Moves, type MovesHost, type Work } from './moves.ts'
import type { Activity, CheckedCall, Event, Move, Request, WakeUp } from './protocol.ts'
import { Turns } from './turns.ts'

type Cron = { id: string; durable?: boolean }

/** An aborted turn has this long to end, since only then is its command known as a task in the background. */
const ABORT_MS = 10_000
const LOOK_MS = 50

/** What this file needs of Claude Code. The host applies no permission rule to these calls of its tools. */
export type Controls = MovesHost & {
  ask: (request: Request, withContext?: boolean) => Promise<Event[]>
  permissions: Permissions
  runCommand: (input: { command: string }) => Promise<ToolCallResult>
  stopTask: (id: string) => Promise<unknown>
  runningAgents: () => Promise<string[]>
  listCrons: () => Promise<ToolCallResult>
  createCron: (wakeUp: WakeUp) => Promise<ToolCallResult>
  deleteCron: (id: string) => Promise<unknown>
  goal: (args: string) => Promise<unknown>
  submit: (text: string) => Promise<void>
  tellModel: (text: string) => Promise<unknown>
  abort: (turnId: string) => Promise<void>
  sleep: (ms: number) => Promise<void>
  reportUsage: () => Promise<unknown>
  /** The host refuses a command from inside the hook that is running. */
  afterHook: (work: () => void) => void
}

export class Night {
  readonly turns = new Turns()
  readonly claudes = new ClaudesCalls()
  readonly moves = new Moves()
  private cron: string | undefined
  /** Each of these keeps its requests in order. */
  private reporting: Promise<unknown> = Promise.resolve()
  private scheduling: Promise<unknown> = Promise.resolve()
  private moving: Promise<unknown> = Promise.resolve()

  /** Acts on an event of the helper's, if it is a night's. */
  hear(event: Event, host: Controls): void {
    if (event.type === 'needActivity' && this.turns.latest) void this.report(this.turns.latest, host)
    if (event.type === 'needActivity') void optional(host.reportUsage)
    if (event.type === 'setGoal') host.afterHook(() => void setGoal(event.task, event.note, host))
    if (event.type === 'move') host.afterHook(() => this.move(event.id, event.step, host))
    if (event.type === 'checkIsDue') void runCheck(host).catch(ignore)
    if (event.type === 'windUp') void this.windUp(event.note, host)
    if (event.type === 'halt') void this.halt(host)
    if (event.type === 'view' && event.view.wakeUp?.cron !== this.cron) {
      const { wakeUp } = event.view
      this.cron = wakeUp?.cron
      this.scheduling = this.scheduling.then(() => optional(() => this.schedule(wakeUp, host)))
    }
  }

  report(activity: Activity, host: Controls): Promise<unknown> {
    this.reporting = this.reporting.then(() => optional(() => host.ask({ type: 'activity', activity })))
    return this.reporting
  }

  async abortTurn(host: Controls): Promise<void> {
    const turn = this.turns.running
    if (turn) await optional(() => host.abort(turn))
  }

  private async windUp(note: string, host: Controls): Promise<void> {
    await this.dropWakeUps(host)
    if (this.turns.running) await optional(() => host.tellModel(note))
  }

  private async halt(host: Controls): Promise<void> {
    await this.abortTurn(host)
    for (let waited = 0; this.turns.running && waited < ABORT_MS; waited += LOOK_MS) await host.sleep(LOOK_MS)
    await this.dropWakeUps(host)
    await optional(() => host.goal('clear'))
    const agents = (await optional(host.runningAgents)) ?? []
    const tasks = [...this.claudes.tasks, ...agents].filter((id) => !this.turns.users?.has(id))
    for (const id of tasks) await optional(() => host.stopTask(id))
    for (const id of tasks) this.claudes.tasks.delete(id)
  }

  /** Those that outlast the chat are the user's own, unless a task has made them. */
  private async dropWakeUps(host: Controls): Promise<void> {
    for (const { id, durable } of await crons(host)) {
      const isUsers = this.turns.users ? this.turns.users.has(id) : durable
      if (!isUsers) await optional(() => host.deleteCron(id))
    }
  }

  private move(id: string, step: Move, host: Controls): void {
    const work: Work = {
      isRunning: () => !!this.turns.running,
      setAsideUsers: async () => {
        const scheduled = (await crons(host)).map((cron) => cron.id)
        this.turns.setAside([...scheduled, ...this.claudes.tasks, ...((await optional(host.runningAgents)) ?? [])])
      },
      forgetUsers: () => this.turns.forgetUsers(),
      halt: () => this.halt(host),
      announce: () => host.ask({ type: 'open' }),
    }
    const make = async (): Promise<unknown> =>
      host.ask({ type: 'moved', id, outcome: await this.moves.make(step, host, work) })
    this.moving = this.moving.then(make).catch(ignore)
  }

  private async schedule(wakeUp: WakeUp | null, host: Controls): Promise<void> {
    const old = this.turns.ownWakeUp
    const made = wakeUp && (await host.createCron(wakeUp))
    this.turns.ownWakeUp = (made?.result as Cron | undefined)?.id
    if (old) await host.deleteCron(old)
  }
}

/** Where goals are switched off, the task is an ordinary prompt. */
async function setGoal(task: string, note: string | null, host: Controls): Promise<void> {
  if (note) await optional(() => host.tellModel(note))
  // The command would take a single word, such as "stop", for one of its own.
  await host.goal(/\s/.test(task) ? task : `“${task}”`).catch(() => host.submit(task))
}

/** The helper gives up by itself on a check of which it hears nothing. */
async function runCheck(host: Controls): Promise<void> {
  const check = (checked: CheckedCall[]): Promise<Event[]> => host.ask({ type: 'check', checked }, true)
  const due = find(await withChecks(await check([]), host.permissions, check), 'runCheck')
  if (!due) return
  const ran = await host.runCommand(due.input).catch((error: unknown): ToolCallResult => ({ deny: `${error}` }))
  const overdue = taskOf(ran)
  if (overdue) await optional(() => host.stopTask(overdue))
  await host.ask({ type: 'checkRan', round: due.round, result: resultOf(ran) })
}

async function crons(host: Controls): Promise<Cron[]> {
  const listed = (await optional(host.listCrons))?.result as { jobs?: Cron[] } | undefined
  return listed?.jobs ?? []
}
