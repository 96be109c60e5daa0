// What the mod has been given to draw, beside the helper's view.

import type { Detail } from './protocol.ts'

const DETAILS_KEPT = 500

export class Screen {
  pane = { text: '', isDiff: false }
  readonly details = new Map<string, Detail>()
  private isHandedOver = false
  private prompts = 0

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

  /** The oldest hosts would not load a mod that names the event for a rewind. But the chat then has fewer prompts. */
  hasShrunk(prompts: number): boolean {
    const hasShrunk = prompts < this.prompts
    this.prompts = prompts
    return hasShrunk
  }
}
