// Moves the chat from one task of the list to the next, and back to the user's own.

import type { ToolCallResult } from 'claude-code'
import { optional } from './helper.ts'
import type { Arrival, Move } from './protocol.ts'

type EnterTask = Extract<Move, { type: 'enterTask' }>
type Return = Extract<Move, { type: 'return' }>

/** What this file needs of Claude Code. */
export type MovesHost = {
  session: () => Promise<string>
  root: () => Promise<string>
  command: (command: 'clear' | 'resume', args: string) => Promise<unknown>
  enterWorktree: (path: string) => Promise<ToolCallResult>
  exitWorktree: () => Promise<ToolCallResult>
  pythonPath: () => Promise<string | undefined>
  setVariables: (mark: string | undefined, pythonPath: string | undefined) => Promise<void>
}

/** What the night knows of the chat. */
export type Work = {
  isRunning: () => boolean
  /** Whatever is running or scheduled now is the user's own. */
  setAsideUsers: () => Promise<void>
  forgetUsers: () => void
  halt: () => Promise<void>
  /** Tells the helper of the chat that is now on the screen. */
  announce: () => Promise<unknown>
}

export class Moves {
  /** One task has been ended, and the next has not begun. No turn may run. */
  isBetweenTasks = false
  /** What the user's chat had, for as long as tasks have taken its place. */
  private users: { pythonPath: string | undefined } | undefined

  get isInTask(): boolean {
    return !!this.users
  }

  async make(step: Move, host: MovesHost, work: Work): Promise<Arrival> {
    try {
      if (step.type === 'enterTask') return await this.enter(step, host, work)
      if (step.type === 'return') await this.goBack(step, host, work)
      else await this.end(work)
      return { type: 'done' }
    } catch (error) {
      return { type: 'failed', cause: error instanceof Error ? error.message : `${error}` }
    }
  }

  private async end(work: Work): Promise<void> {
    this.isBetweenTasks = true
    await work.halt()
  }

  private async enter(step: EnterTask, host: MovesHost, work: Work): Promise<Arrival> {
    if (this.users) await this.end(work)
    else {
      if (work.isRunning()) return { type: 'busy' }
      await work.setAsideUsers()
      this.users = { pythonPath: await host.pythonPath() }
      // Otherwise the user's own chat would move into the worktree.
      await host.command('clear', '')
      await work.announce()
    }
    await goTo(step.folder, host)
    await host.setVariables(step.mark, step.pythonPath ?? this.users.pythonPath)
    await host.command('clear', '')
    this.isBetweenTasks = false
    return { type: 'done' }
  }

  private async goBack(step: Return, host: MovesHost, work: Work): Promise<void> {
    try {
      if (this.isBetweenTasks) await work.halt()
      if (this.users) await host.setVariables(undefined, this.users.pythonPath)
      await goTo(step.folder, host)
      const { chat } = step
      const last = await host.session()
      if (!chat || chat === last) return
      await optional(() => host.command('resume', chat))
      // A headless host resumes nothing. A task's chat must not go on in the user's checkout.
      if ((await host.session()) === last) await host.command('clear', '')
    } finally {
      this.users = undefined
      this.isBetweenTasks = false
      work.forgetUsers()
    }
  }
}

async function goTo(folder: string, host: MovesHost): Promise<void> {
  if ((await host.root()) === folder) return
  // This is refused where the chat is in no worktree.
  await optional(host.exitWorktree)
  if ((await host.root()) === folder) return
  const entered = await host.enterWorktree(folder)
  if (entered.deny !== undefined || entered.isError) throw new Error(entered.deny ?? entered.text)
}
