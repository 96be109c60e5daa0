// One model request of the host's, answered by Claude or from the helper's events.

import type { TurnStepChunk, TurnStepInput, TurnStepResult, TurnStepToolUse } from 'claude-code'
import type { Event } from './protocol.ts'

export const TOOL = 'mcp__nightshift__codex'

type Step<Result> = AsyncGenerator<TurnStepChunk, Result>

/** Codex's part of a step, or nothing if the step is Claude's. `isCodexs` says that it cannot be. */
export async function* fromCodex(
  { turnId, index }: TurnStepInput,
  reply: AsyncIterable<Event>,
  isCodexs: boolean,
): Step<TurnStepResult | undefined> {
  let answer = ''
  let row: { id: string; input: unknown } | undefined
  try {
    for await (const event of reply) {
      if (event.type === 'row') row = event
      if (event.type !== 'text') continue
      answer += event.text
      yield { kind: 'text', index: 0, text: event.text }
    }
  } catch {
    if (!row && (answer || isCodexs)) {
      const text = `${answer && '\n\n'}Nightshift's helper stopped in the middle of this turn, and Codex with it.`
      answer += text
      yield { kind: 'text', index: 0, text }
      // The row earns another step, in which a new helper carries on.
      row = { id: `toolu_codex_${turnId.replaceAll(/\W/g, '')}_${index}`, input: { stopped: 'to be carried on' } }
    }
  }
  if (!answer && !row) return undefined

  const toolUses: TurnStepToolUse[] = []
  if (row) {
    const block = answer ? 1 : 0
    yield { kind: 'tool', index: block, id: row.id, name: TOOL }
    yield { kind: 'input', index: block, json: JSON.stringify(row.input) }
    toolUses.push({ name: TOOL, input: row.input })
  }
  const stopReason = row ? 'tool_use' : 'end_turn'
  yield { kind: 'stop', stopReason, usage: null }
  return { turnId, index, answer, toolUses, stopReason, usage: null }
}

/** Claude's step. If it ends without any content, `cover` may answer in place of the error row. */
export async function* fromClaude(
  claude: Step<TurnStepResult>,
  cover: () => Step<TurnStepResult | undefined>,
): Step<TurnStepResult> {
  const held: TurnStepChunk[] = []
  let next = await claude.next()
  for (; !next.done && next.value.kind === 'engine'; next = await claude.next()) held.push(next.value)
  if (!next.done) {
    yield* [...held, next.value]
    return yield* claude
  }
  const covered = next.value.stopReason === null ? yield* cover() : undefined
  if (!covered) yield* held
  return covered ?? next.value
}
