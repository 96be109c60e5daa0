// The helper's two processes: `serve`, which lives as long as the mod, and one `call` for each request.

import type { ProcessSpawnChunk } from 'claude-code'
import { type Call, type Context, type Event, PROTOCOL, type Request, type Scene, type View } from './protocol.ts'

/** What this file needs of Claude Code. `$` itself cannot leave the entry file. */
export type Host = {
  spawn: (argv: string[], input?: string) => AsyncIterable<ProcessSpawnChunk>
  sleep: (ms: number) => Promise<void>
  now: () => Promise<number>
  /** Where the helper may be, best first. */
  programs: () => Promise<string[]>
  scene: () => Promise<Scene>
  context: () => Promise<Context>
  /** Acts on an event that needs no answer. */
  show: (event: Event) => void
}

type Link = { program: string; socket: string }

const START_MS = 5_000
/** A helper that dies this often within a minute is left dead until the minute is over. */
const MAX_STARTS = 5
/** A step is put to the helper this often, with this pause, if the helper dies before it has said anything. */
const ATTEMPTS = 4
const RETRY_MS = 500
const MISSING =
  'Nightshift cannot find its helper, so Codex will not cover. In a clone of the Nightshift repository run ' +
  '`cargo install --locked --path helper/nightshift`, then restart Claude Code.'

class NotRunning extends Error {}

export class Helper {
  view: View | undefined
  /** The chat that is on the screen. */
  session: string | undefined
  /** The next turn's first step must be put to the helper, whatever the view says by then. */
  expectsTurn = false
  /** A prompt typed in mid-turn, until the host has queued it. A row that the helper ends for its sake waits for that. */
  queueing: Promise<unknown> | undefined
  private steps = 0
  private revision = 0
  private link: Promise<Link | undefined> | undefined
  private starts: number[] = []
  private readonly told = new Set<string>()
  /** The host of `session.start`. What another hook starts would end with that hook. */
  private owner: Host | undefined

  start(host: Host): void {
    this.owner = host
    void this.ask(host, { type: 'open' })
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
    const [link, scene, context] = await Promise.all([
      this.connect(host),
      host.scene(),
      withContext ? host.context() : null,
    ])
    this.session = scene.session
    if (!link) throw new NotRunning()
    const call: Call = { scene, request, context }
    let needsContext = false
    let isWhole = false
    for await (const event of events(host.spawn([link.program, 'call', link.socket], JSON.stringify(call)))) {
      isWhole = event.type === 'view'
      if (event.type === 'needContext') needsContext = true
      else if (!this.absorb(event)) yield event
    }
    if (!isWhole) throw new Error('its helper stopped')
    if (needsContext) yield* this.call(host, request, true)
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

  private async connect(host: Host): Promise<Link | undefined> {
    const owner = this.owner
    if (!owner) return undefined
    this.link ??= new Promise((resolve) => {
      void this.serve(owner, resolve)
      void host.sleep(START_MS).then(() => resolve(undefined), ignore)
    })
    return this.link
  }

  private async serve(host: Host, ready: (link: Link | undefined) => void): Promise<void> {
    const now = await host.now()
    this.starts = this.starts.filter((start) => now - start < 60_000)
    const mayStart = this.starts.length < MAX_STARTS
    if (mayStart) this.starts.push(now)
    let problem = MISSING
    let hasServed = false
    for (const program of mayStart ? await host.programs() : []) {
      let stderr = ''
      try {
        for await (const event of events(host.spawn([program, 'serve']), (text) => (stderr = text))) {
          if (event.type === 'hello' && event.protocol !== PROTOCOL) {
            stderr = 'it is of another version than the plugin. Run `nightshift install`'
            break
          } else if (event.type === 'hello') {
            hasServed = true
            this.link = Promise.resolve({ program, socket: event.socket })
            ready({ program, socket: event.socket })
          } else if (!this.absorb(event)) host.show(event)
        }
      } catch {
        // There is no program at this place.
      }
      if (hasServed) break
      if (stderr && problem === MISSING) problem = `Nightshift's helper ${program} cannot be used: ${stderr.trim()}`
    }
    ready(undefined)
    if (mayStart && !hasServed) return this.tell(host, problem)

    ;[this.link, this.view, this.revision] = [undefined, undefined, 0]
    if (!hasServed) return this.tell(host, "Nightshift's helper keeps stopping. Run `nightshift doctor`.")
    // The pause lets a Claude Code that is quitting finish first.
    await host.sleep(200).then(() => {
      this.tell(host, "Nightshift's helper stopped, and was restarted.")
      this.start(host)
    }, ignore)
  }

  private absorb(event: Event): boolean {
    if (event.type !== 'view') return false
    if (event.revision > this.revision) {
      ;[this.view, this.revision] = [event.view, event.revision]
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
