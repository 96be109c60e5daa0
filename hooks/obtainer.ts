// A plugin from the marketplace comes without its helper. This asks the user, and has `libexec/obtain` get one.

import type { ProcessSpawnChunk, ProcessSpawnResult } from 'claude-code'
import type { Question } from './protocol.ts'

/** What this file needs of Claude Code. */
export type ObtainHost = {
  /** Runs `libexec/obtain`. */
  script: (verb: 'how' | 'now') => AsyncIterator<ProcessSpawnChunk, ProcessSpawnResult>
  isAttended: () => Promise<boolean>
  tell: (text: string) => void
  redraw: () => void
}

type Outcome = { hasPassed: boolean; lastLine: string }

const MISSING = 'Nightshift has no helper yet, so Codex will not cover.'
const CONSEQUENCE =
  "It also becomes the command ~/.local/bin/nightshift. Once it runs, a chat goes to OpenAI's Codex at Claude's limit."

export class Obtainer {
  question: Question | undefined
  progress: string | undefined
  /** What would be done, for as long as there is no helper. */
  private offer: string | undefined
  private accept: (() => void) | undefined

  get isMissing(): boolean {
    return this.offer !== undefined
  }

  /** Resolves once the user has had a helper put in place. Call this from `session.start` alone. */
  async obtain(host: ObtainHost): Promise<void> {
    const [way, address] = (await run(host.script('how'), () => {})).lastLine.split(' ')
    const canObtain = way === 'fetch' || way === 'build'
    this.offer = describe(way, address)
    if (canObtain) this.question = { id: 0, title: MISSING, body: this.offer, offersAll: false }
    if (!canObtain || !(await host.isAttended())) host.tell(this.explanation())
    for (let hasPassed = false; !hasPassed; ) {
      host.redraw()
      await new Promise<void>((resolve) => {
        this.accept = resolve
      })
      const outcome = await run(host.script('now'), (line) => {
        this.progress = `Getting Nightshift's helper: ${line}`
        host.redraw()
      })
      this.progress = undefined
      hasPassed = outcome.hasPassed
      if (!hasPassed) host.tell(`No helper was installed. ${outcome.lastLine}\n/nightshift allow tries again.`)
    }
    this.offer = undefined
    host.redraw()
  }

  /** Acts on what was typed after `/nightshift`, or on a button, and returns what to say. */
  answer(word: string): string {
    if (this.progress) return this.progress
    if (word === 'deny') {
      this.question = undefined
      return 'Nothing was installed, so Codex will not cover. /nightshift allow installs the helper after all.'
    }
    if (word !== 'allow' || !this.accept) return this.explanation()
    this.question = undefined
    this.progress = "Getting Nightshift's helper."
    this.accept()
    return this.progress
  }

  private explanation(): string {
    return `${MISSING} ${this.offer} To go ahead, type /nightshift allow`
  }
}

function describe(way: string | undefined, address: string | undefined): string {
  if (way === 'fetch')
    return `It can be fetched from ${address}, and checked against the plugin's checksum. ${CONSEQUENCE}`
  if (way === 'build') return `It can be built with Cargo, which takes a few minutes. ${CONSEQUENCE}`
  return 'The plugin names no archive for this machine, so it must be built. Install Rust from https://rustup.rs first.'
}

async function run(
  output: AsyncIterator<ProcessSpawnChunk, ProcessSpawnResult>,
  onLine: (line: string) => void,
): Promise<Outcome> {
  let lastLine = ''
  try {
    for (;;) {
      const next = await output.next()
      if (next.done) return { hasPassed: next.value.code === 0, lastLine }
      const lines = next.value.text.split(/[\r\n]/).map((line) => line.replaceAll(/\p{Cc}/gu, '').trim())
      lastLine = lines.findLast((line) => !!line) ?? lastLine
      onLine(lastLine)
    }
  } catch (error) {
    return { hasPassed: false, lastLine: `${error}` }
  }
}
