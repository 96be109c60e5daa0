// The PreToolUse hooks that a model has to judge. The host lets a call pass if such a hook fails or runs out of time.

/** How the system prompt of such a hook's request opens. */
const OPENING = /"text":"You are evaluating a [\w -]*hook in Claude Code\./
/** The hook's event stands in its request as JSON within JSON. */
const EVENT = '\\"hook_event_name\\":\\"PreToolUse\\"'

export class HookGates {
  /** By the id of each call whose hooks are running: for each of their questions, whether its last request was answered. */
  private readonly watched = new Map<string, Map<string, boolean>>()

  /** Runs the `hooks` of call `id`, and says whether each that asked a model has had its answer. */
  async watch<T>(id: string, hooks: () => Promise<T>): Promise<[T, boolean]> {
    const questions = new Map<string, boolean>()
    this.watched.set(id, questions)
    try {
      return [await hooks(), [...questions.values()].every(Boolean)]
    } finally {
      this.watched.delete(id)
    }
  }

  /** Notes a request to Claude. If it is for one of those hooks, this returns what to call once it is answered. */
  asking(body: string): (() => void) | undefined {
    const isGate = this.watched.size > 0 && body.includes(EVENT) && isForHook(body)
    const [, questions] = (isGate && [...this.watched].find(([id]) => body.includes(id))) || []
    if (!questions) return undefined
    // A hook that is an agent makes many requests, which all start alike.
    const question = JSON.stringify((JSON.parse(body) as { messages: unknown[] }).messages[0], (key, value: unknown) =>
      key === 'cache_control' ? undefined : value,
    )
    questions.set(question, false)
    return () => questions.set(question, true)
  }
}

export function isForHook(body: string): boolean {
  return OPENING.test(body)
}
