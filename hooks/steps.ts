// One model request of the host's, answered by Claude or from the helper's events.

import type { TurnStepChunk, TurnStepInput, TurnStepResult } from 'claude-code'
import type { Event, HostCall } from './protocol.ts'

export const TOOL = 'mcp__nightshift__codex'

type Step<Result> = AsyncGenerator<TurnStepChunk, Result>
type ToolUse = { id: string; name: string; input: unknown }

/** Codex's part of a step, or nothing if the step is Claude's. `begin` hears of the host's tools that it calls. */
export async function* fromCodex(
  { turnId, index }: TurnStepInput,
  reply: AsyncIterable<Event>,
  begin: (calls: HostCall[]) => void,
): Step<TurnStepResult | undefined> {
  let answer = ''
  let uses: ToolUse[] = []
  let isAnswered = false
  try {
    for await (const event of reply) {
      isAnswered ||= event.type === 'answered'
      if (event.type === 'row') uses = [{ ...event, name: TOOL }]
      if (event.type === 'calls') {
        uses = event.calls
        begin(event.calls)
      }
      if (event.type !== 'text') continue
      answer += event.text
      yield { kind: 'text', index: 0, text: event.text }
    }
  } catch {
    if (answer && uses.length === 0 && !isAnswered) {
      const text = "\n\nNightshift's helper stopped in the middle of this turn, and the stand-in with it."
      answer += text
      yield { kind: 'text', index: 0, text }
      // The row earns another step, in which a new helper carries on.
      const id = `toolu_codex_${turnId.replaceAll(/\W/g, '')}_${index}`
      uses = [{ id, name: TOOL, input: { paused: 'while its helper restarts' } }]
    }
  }
  if (!answer && uses.length === 0) return undefined

  yield* chunksOf(uses, answer ? 1 : 0)
  const stopReason = uses.length > 0 ? 'tool_use' : 'end_turn'
  yield { kind: 'stop', stopReason, usage: null }
  return { turnId, index, answer, toolUses: uses.map(({ name, input }) => ({ name, input })), stopReason, usage: null }
}

/** Ends a brief that Codex cannot go on with. */
export async function* unanswered({ turnId, index }: TurnStepInput): Step<TurnStepResult> {
  const answer = 'The stand-in was stopped.'
  yield { kind: 'text', index: 0, text: answer }
  yield { kind: 'stop', stopReason: 'end_turn', usage: null }
  return { turnId, index, answer, toolUses: [], stopReason: 'end_turn', usage: null }
}

/** Claude's step, with one more call at its end if Claude would end the turn and `goOn` gives a row. */
export async function* unlessWrappingUp(
  claude: Step<TurnStepResult>,
  goOn: () => Promise<{ id: string; input: unknown } | undefined>,
): Step<TurnStepResult> {
  let [blocks, row] = [0, undefined as Awaited<ReturnType<typeof goOn>>]
  let next = await claude.next()
  for (; !next.done; next = await claude.next()) {
    const chunk = next.value
    if ('index' in chunk) blocks = Math.max(blocks, chunk.index + 1)
    if (chunk.kind === 'stop' && chunk.stopReason === 'end_turn') row = await goOn()
    if (chunk.kind === 'stop' && row) {
      yield* chunksOf([{ ...row, name: TOOL }], blocks)
      yield { ...chunk, stopReason: 'tool_use' }
    } else yield chunk
  }
  return row ? { ...next.value, stopReason: 'tool_use', toolUses: [{ name: TOOL, input: row.input }] } : next.value
}

function* chunksOf(uses: ToolUse[], firstBlock: number): Generator<TurnStepChunk> {
  for (const [at, { id, name, input }] of uses.entries()) {
    yield { kind: 'tool', index: firstBlock + at, id, name }
    yield { kind: 'input', index: firstBlock + at, json: JSON.stringify(input) }
  }
}

/** Claude's step. If it ends without any content, `cover` may answer in place of the error row. */
export async function* fromClaude(
  claude: Step<TurnStepResult>,
  signal: { aborted: boolean },
  cover: () => Step<TurnStepResult | undefined>,
): Step<TurnStepResult> {
  const held: TurnStepChunk[] = []
  let next = await claude.next()
  for (; !next.done && next.value.kind === 'engine'; next = await claude.next()) held.push(next.value)
  if (!next.done) {
    yield* [...held, next.value]
    return yield* claude
  }
  const covered = next.value.stopReason === null && !signal.aborted ? yield* cover() : undefined
  // After Esc, an error row would only make the host open its limit menu, now or at a later limit.
  if (!covered && !signal.aborted) yield* held
  return covered ?? next.value
}
