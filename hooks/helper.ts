// The helper's two processes: `serve`, which lives as long as the mod, and one `call` for each request.

import type { ProcessSpawnChunk } from 'claude-code'
import {
  type Call,
  type Context,
  type Event,
  PROTOCOL,
  type Request,
  type Scene,
  VERSION,
  type View,
} from './protocol.ts'

/** What this file needs of Claude Code. `$` itself cannot leave the entry file. */
export type Host = {
  spawn: (argv: string[], cwd: string, input?: string) => AsyncIterable<ProcessSpawnChunk>
  sleep: (ms: number) => Promise<void>
  now: () => Promise<number>
  /** Where the helper may be, best first. */
  programs: () => Promise<string[]>
  scene: () => Promise<Scene>
  context: () => Promise<Context>
  /** Resolves once the user has had a helper put in place. */
  obtain: () => Promise<void>
  /** Acts on an event that needs no answer. */
  show: (event: Event) => void
}

type Link = { program: string; socket: string }

const START_MS = 5_000
const LOOK_MS = 250
/** A helper that dies this often within a minute is left dead until the minute is over. */
const MAX_STARTS = 5
const MINUTE_MS = 60_000
/** A step is put to the helper this often, with this pause, if the helper dies before it has said anything. */
const ATTEMPTS = 6
const RETRY_MS = 500
/** The helper reads no JSON that is nested deeper than 128. */
const MAX_DEPTH = 100
const HALF_A_CHARACTER = /\p{Surrogate}/gu

class NotRunning extends Error {}

export class Helper {
  view: View | undefined
  /** The chat that is on the screen. */
  session: string | undefined
  /** The next turn's first step must be put to the helper, whatever the view says by then. */
  expectsTurn = false
  /** The command that has just run is a script's only prompt, and may be about to start a turn. */
  holdsExit = false
  /** A prompt typed in mid-turn, until the host has queued it. A row that the helper ends for its sake waits for that. */
  queueing: Promise<unknown> | undefined
  /** What its processes get in the place of the host's variables. */
  variables: Record<string, string> | undefined
  private steps = 0
  private revision = 0
  private link: Link | undefined
  /** The last helper's program. After an upgrade, only that one fits this mod. */
  private pinned: string[] = []
  /** Resolves once a helper that is being started has come up, or has failed to. */
  private starting: Promise<void> | undefined
  /** As of the last view, also of a helper that has died since. */
  private wasCovering = false
  private readonly told = new Set<string>()
  private owner: Host | undefined

  /** Call this from `session.start` alone. A process that another hook starts would end with that hook. */
  start(host: Host, folder: Promise<string>): void {
    if (!this.owner) this.keepServing(host, folder).catch(ignore)
    this.owner = host
  }

  /** Whether the helper must hear of this. Until it has seen the chat, nobody knows. */
  wants(what: 'wantsPrompts' | 'wantsSteps'): boolean {
    return !this.view || this.view.session !== this.session || this.view[what]
  }

  nextStep(): number {
    return ++this.steps
  }

  /** As `call`, but a helper that takes over from a dead one is asked again. */
  async *insist(host: Host, request: Request, withContext: boolean): AsyncGenerator<Event> {
    for (let attempt = 1, hasReplied = false; ; attempt++) {
      try {
        for await (const event of this.call(host, request, withContext)) {
          hasReplied = true
          yield event
        }
        return
      } catch (error) {
        if (hasReplied || attempt === ATTEMPTS || error instanceof NotRunning) throw error
        await host.sleep(RETRY_MS)
      }
    }
  }

  /** The reply's events. Throws if the helper is missing, or dies before the end. */
  async *call(host: Host, request: Request, withContext = false): AsyncGenerator<Event> {
    for (let needsContext = withContext, isDue = true; isDue; needsContext = true) {
      const [link, scene, context] = await Promise.all([
        this.connect(host, request.type === 'step' && this.wasCovering),
        host.scene(),
        needsContext ? host.context() : null,
      ])
      this.session = scene.session
      if (!link) throw new NotRunning()
      const call: Call = { scene, request, context }
      const input = JSON.stringify(wellFormed(call))
      let isWhole = false
      isDue = false
      // The host's default folder is the shell's, which a command may have deleted.
      for await (const event of events(host.spawn([link.program, 'call', link.socket], '/', input))) {
        isWhole = event.type === 'view'
        if (event.type === 'needContext') isDue = true
        else if (!this.absorb(event)) yield event
      }
      if (!isWhole) throw new Error('its helper stopped')
    }
  }

  /** The whole reply, which is empty if the helper is of no use: Claude then works as if the plugin were absent. */
  async ask(host: Host, request: Request, withContext = false): Promise<Event[]> {
    const reply: Event[] = []
    try {
      for await (const event of this.call(host, request, withContext)) reply.push(event)
    } catch {
      // `serve` reports its own end.
    }
    return reply
  }

  /** With `isNeeded`, this also waits for a helper that is left dead for now: Claude could not answer in its place. */
  private async connect(host: Host, isNeeded: boolean): Promise<Link | undefined> {
    const patience = isNeeded ? MINUTE_MS + START_MS : START_MS
    for (let waited = 0; !this.link && (this.starting || isNeeded) && waited < patience; waited += LOOK_MS)
      await Promise.race([host.sleep(LOOK_MS), ...(this.starting ? [this.starting] : [])])
    return this.link
  }

  private async keepServing(host: Host, folder: Promise<string>): Promise<void> {
    let starts: number[] = []
    let hasServed = false
    let isObtained = false
    for (;;) {
      let settle = ignore
      this.starting = new Promise((resolve) => {
        settle = () => {
          this.starting = undefined
          resolve()
        }
      })
      // The pause lets a Claude Code that is quitting finish first.
      if (hasServed) await host.sleep(200)
      const problem = await this.serve(host, await folder, () => {
        settle()
        if (hasServed) this.tell(host, "Nightshift's helper stopped, and was restarted.")
        else if (isObtained) this.tell(host, 'Nightshift is ready. /nightshift says what to do next.')
        hasServed = true
        void this.ask(host, { type: 'open' })
      })
      const now = await host.now()
      settle()
      ;[this.link, this.view, this.revision] = [undefined, undefined, 0]
      if (!hasServed) {
        if (problem) this.tell(host, problem)
        await host.obtain()
        isObtained = true
        continue
      }
      starts = [...starts.filter((start) => now - start < MINUTE_MS), now]
      if (starts.length < MAX_STARTS) continue
      this.tell(host, problem ?? "Nightshift's helper keeps stopping. Run `nightshift doctor`.")
      await host.sleep(MINUTE_MS - (now - Math.min(...starts)))
    }
  }

  /** Runs the first helper that works, until it ends. If none does, this returns the first one's complaint. */
  private async serve(host: Host, folder: string, onReady: () => void): Promise<string | undefined> {
    let problem: string | undefined
    for (const program of [...this.pinned, ...(await host.programs())]) {
      let stderr = ''
      try {
        for await (const event of events(host.spawn([program, 'serve'], folder), (text) => (stderr = text))) {
          if (event.type === 'hello' && (event.protocol !== PROTOCOL || event.version !== VERSION)) {
            stderr = 'it is of another version than the plugin.'
            break
          } else if (event.type === 'hello') {
            this.link = event
            this.pinned = [event.program]
            onReady()
          } else if (!this.absorb(event)) host.show(event)
        }
      } catch {
        // There is no program at this place.
      }
      if (this.link) return undefined
      if (stderr) problem ??= `Nightshift's helper ${program} cannot be used: ${stderr.trim()}`
    }
    return problem
  }

  private absorb(event: Event): boolean {
    if (event.type !== 'view') return false
    if (event.revision > this.revision) {
      ;[this.view, this.revision, this.wasCovering] = [event.view, event.revision, event.view.isCovering]
      this.owner?.show(event)
    }
    return true
  }

  private tell(host: Host, text: string): void {
    if (!this.told.has(text)) host.show({ type: 'notice', text })
    this.told.add(text)
  }
}

/** The first event of a type in a reply. */
export function find<T extends Event['type']>(reply: Event[], type: T): Extract<Event, { type: T }> | undefined {
  return reply.find((event): event is Extract<Event, { type: T }> => event.type === type)
}

export function ignore(): void {}

/** For what the oldest hosts lack, or may refuse. */
export async function optional<T>(call: () => Promise<T>): Promise<T | undefined> {
  try {
    return await call()
  } catch {
    return undefined
  }
}

/** `value` without what a strict reader would refuse the whole request for: half an emoji, or endless nesting. */
function wellFormed(value: unknown, depth = 0): unknown {
  if (typeof value === 'string') return value.replaceAll(HALF_A_CHARACTER, '\ufffd')
  if (typeof value !== 'object' || value === null) return value
  if (depth >= MAX_DEPTH) return null
  if (Array.isArray(value)) return value.map((item) => wellFormed(item, depth + 1))
  return Object.fromEntries(Object.entries(value).map(([key, it]) => [wellFormed(key), wellFormed(it, depth + 1)]))
}

async function* events(
  output: AsyncIterable<ProcessSpawnChunk>,
  complain: (text: string) => void = ignore,
): AsyncGenerator<Event> {
  let partial = ''
  for await (const { stream, text } of output) {
    if (stream === 'stderr') {
      complain(text)
      continue
    }
    const lines = text.split('\n')
    lines[0] = partial + lines[0]
    partial = lines.pop() ?? ''
    for (const line of lines) if (line) yield JSON.parse(line) as Event
  }
}
