// How the main lane's turns begin and end, as a night needs to know it.

import type { ClassicHookInputs, ClassicResult } from 'claude-code'
import type { Activity, Ending } from './protocol.ts'

type Stop = ClassicHookInputs['Stop']

export class Turns {
  /** The id of the one that is under way. */
  running: string | undefined
  latest: Activity | undefined
  /** The wake-up that only keeps the chat alive. It is no work to come. */
  ownWakeUp: string | undefined
  /** While tasks have the chat: what was running or scheduled before them. No task waits for that, or stops it. */
  users: Set<string> | undefined
  private stop: Stop | undefined
  private wasJudged = false
  private error: string | null = null

  setAside(ids: string[]): void {
    this.users = new Set([...ids, ...(this.stop?.background_tasks?.map(({ id }) => id) ?? [])])
  }

  forgetUsers(): void {
    this.users = undefined
  }

  begin(id: string): void {
    this.running = id
    this.stop = undefined
    this.wasJudged = false
    this.error = null
    this.latest = { type: 'began' }
  }

  stopping(stop: Stop, said: ClassicResult): void {
    this.stop = stop
    this.wasJudged = said.stopReason !== undefined && said.block === undefined
  }

  failing(error: string): void {
    this.error = error
  }

  /** Nothing if the next turn has begun already. */
  end(id: string, ending: Ending, answer: string): Activity | undefined {
    if (this.running !== undefined && this.running !== id) return undefined
    this.running = undefined
    this.latest = {
      type: 'ended',
      ending,
      answer,
      error: this.error,
      transcript: this.stop?.transcript_path ?? null,
      wasJudged: this.wasJudged,
      tasks: this.stop?.background_tasks?.filter(({ id }) => !this.users?.has(id)).map(({ type }) => type) ?? [],
      hasWakeUps: !!this.stop?.session_crons?.some(({ id }) => id !== this.ownWakeUp && !this.users?.has(id)),
    }
    return this.latest
  }
}
