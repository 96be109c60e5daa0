// The subagents that work on Claude's briefs. Their steps are Codex's, and must never fall to Claude.

type Agent = { id: string; description: string }

const KEPT = 256

export class Briefs {
  private made = 0
  /** The descriptions of the subagents that are being started, whose ids are not known yet. */
  private readonly starting = new Set<string>()
  /** Whether Claude still waits for each, by its id. */
  private readonly agents = new Map<string, boolean>()

  /** Has `spawn` start a subagent with the description that it is given, and returns its id. */
  async start(spawn: (description: string) => Promise<string>): Promise<string> {
    this.made += 1
    const description = `Codex, on brief ${this.made}`
    this.starting.add(description)
    try {
      const agent = await spawn(description)
      this.agents.set(agent, true)
      for (const oldest of this.agents.keys()) if (this.agents.size > KEPT) this.agents.delete(oldest)
      return agent
    } finally {
      this.starting.delete(description)
    }
  }

  /** A subagent's first step can come before its start has returned. */
  async has(agent: string, list: () => Promise<readonly Agent[]>): Promise<boolean> {
    if (this.starting.size > 0 && !this.agents.has(agent)) {
      const found = (await list()).find(({ id }) => id === agent)
      if (found && this.starting.has(found.description)) return true
    }
    return this.agents.has(agent)
  }

  end(agent: string): void {
    this.agents.set(agent, false)
  }

  isOver(agent: string): boolean {
    return this.agents.get(agent) === false
  }
}
