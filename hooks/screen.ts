// What the mod has been given to draw, beside the helper's view.

import type { Board, Detail } from './protocol.ts'

const DETAILS_KEPT = 500

export class Screen {
  pane = { text: '', isDiff: false }
  /** Resolves once the last pane that was asked for has opened. */
  opening: Promise<unknown> | undefined
  board: Board | undefined
  /** The room that the board was last drawn in. */
  room = { columns: 0, rows: 0 }
  /** Keeps the board's keys in their order. */
  pressing: Promise<unknown> = Promise.resolve()
  readonly details = new Map<string, Detail>()
  /** Whether the chat has a browser or a desktop tool. */
  hasBrowser = false
  private isHandedOver = false
  private prompts = 0
  private task: string | null = null

  keep(id: string, detail: Detail): void {
    this.details.set(id, detail)
    for (const oldest of this.details.keys()) if (this.details.size > DETAILS_KEPT) this.details.delete(oldest)
  }

  /** Whether the browser's tools must be described anew. */
  hasHandoverChanged(isHandedOver: boolean): boolean {
    const hasChanged = this.isHandedOver !== isHandedOver
    this.isHandedOver = isHandedOver
    return hasChanged
  }

  hasRoomChanged(columns: number, rows: number): boolean {
    const hasChanged = this.room.columns !== columns || this.room.rows !== rows
    this.room = { columns, rows }
    return hasChanged
  }

  hasTaskChanged(task: string | null): boolean {
    const hasChanged = this.task !== task
    this.task = task
    return hasChanged
  }

  /** The oldest hosts would not load a mod that names the event for a rewind. But the chat then has fewer prompts. */
  hasShrunk(prompts: number): boolean {
    const hasShrunk = prompts < this.prompts
    this.prompts = prompts
    return hasShrunk
  }
}
