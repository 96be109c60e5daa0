// What passes between Claude Code and Anthropic: each loop's last request, its refusal, and the usage windows.

import type { HttpInit, HttpResponse, SessionRateLimit, TurnStepChunk } from 'claude-code'
import { isForHook } from './gates.ts'
import type { HostTool, ModelRequest, PromptSection, Request } from './protocol.ts'

export type Refusal = NonNullable<Extract<Request, { type: 'step' }>['refusal']>
/** A subagent's id, or '' for the main chat. */
export type Loop = string

/** `fits` names the tools and the mode that the request was made with, once that is known. */
type Sent = { body: string; betas: string; fits?: string; read?: ModelRequest }
type Composed = { sections: readonly PromptSection[] }
type Fields = Record<string, unknown>
type Body = Fields & { system?: string | (Fields & { text: string })[]; tools: HostTool[]; messages: Fields[] }

const SIDE_QUESTION = '<system-reminder>This is a side question from the user.'
const NOT_SENT: HttpResponse = {
  status: 400,
  ok: false,
  headers: { 'content-type': 'application/json' },
  text: '{"type":"error","error":{"type":"invalid_request_error","message":"Not sent."}}',
}

export class Traffic {
  windows: SessionRateLimit[] = []
  /** As of Claude's last answer, or else the first prompt. Later, a refused title or subagent may have filled them. */
  windowsBefore: SessionRateLimit[] | undefined
  /** Anthropic is letting Claude finish, past its limit. */
  isInGrace = false
  /** Whether this host shows its requests at all. */
  isVisible = false
  private readonly sent = new Map<Loop, Sent>()
  /** The model and the effort of each loop's newest step. */
  private readonly manners = new Map<Loop, string>()
  private readonly prompts = new WeakMap<ModelRequest, Composed>()
  private readonly failures = new Map<Loop, unknown>()
  private readonly unanswered = new Set<Loop>()
  private readonly peeking = new Set<Loop>()
  private readonly aliases = new Map<string, Loop>()
  private canPeek = true

  /** Notes a request to Claude. Returns the answer to one that is only being looked at, and must not be sent. */
  outgoing(init: HttpInit | undefined): HttpResponse | undefined {
    this.isVisible = true
    if (typeof init?.body !== 'string' || !init.body.includes('"tools":[{')) return undefined
    if (isForHook(init.body) || isSideQuestion(init.body)) return undefined
    this.sent.set(this.loopOf(init), { body: init.body, betas: init.headers?.['anthropic-beta'] ?? '' })
    if (this.peeking.has(this.loopOf(init))) return NOT_SENT
    this.unanswered.add(this.loopOf(init))
    return undefined
  }

  incoming(init: HttpInit | undefined, { status, headers }: HttpResponse): void {
    this.unanswered.delete(this.loopOf(init))
    if (status >= 400) this.failures.set(this.loopOf(init), { status, headers })
    else this.isInGrace = headers['anthropic-ratelimit-unified-grace-status'] === 'active'
  }

  /** Call this before Claude is asked, so that an older failure is not taken for its answer. */
  asking(loop: Loop): void {
    this.unanswered.delete(loop)
    this.failures.delete(loop)
  }

  /** A request to which no response has come counts as refused with the status 0. */
  refusal(loop: Loop, windows: SessionRateLimit[]): Refusal {
    const response = this.failures.get(loop) ?? (this.unanswered.has(loop) ? { status: 0, headers: {} } : null)
    return { response, windows, windowsBefore: this.windowsBefore ?? this.windows }
  }

  /** A request that was made with another model or effort no longer shows what Claude would be sent. */
  stepping(loop: Loop, manner: string): void {
    if (this.manners.get(loop) !== manner) this.sent.delete(loop)
    this.manners.set(loop, manner)
  }

  forget(loop: Loop): void {
    this.manners.delete(loop)
    this.sent.delete(loop)
    this.failures.delete(loop)
    this.unanswered.delete(loop)
  }

  /**
   * What Claude would be sent. Only a request holds the tools' schemas, so where the last one no longer `fits`,
   * `step` makes another, which is answered here.
   */
  async request(loop: Loop, fits: string, step?: () => AsyncIterable<TurnStepChunk>): Promise<ModelRequest | null> {
    const isStale = this.sent.get(loop)?.fits !== fits && !this.failures.has(loop)
    if (isStale && step && this.canPeek) await this.peek(loop, step)
    const sent = this.sent.get(loop)
    if (!sent) return null
    if (step) sent.fits = fits
    if (step) this.failures.delete(loop)
    sent.read ??= read(sent)
    return sent.read
  }

  /** The sections of the system prompt in `request`. They are composed once for each, since that is slow. */
  async composed(
    request: ModelRequest | null,
    compose: () => Promise<Composed | undefined>,
  ): Promise<Composed | undefined> {
    const prompt = (request && this.prompts.get(request)) ?? (await compose())
    if (request && prompt) this.prompts.set(request, prompt)
    return prompt
  }

  /** The messages of the request that `step` would make, or else of the loop's last. */
  async messages(loop: Loop, step?: () => AsyncIterable<TurnStepChunk>): Promise<unknown[]> {
    if (step && !this.failures.has(loop)) await (this.canPeek ? this.peek(loop, step) : this.forget(loop))
    return (JSON.parse(this.sent.get(loop)?.body ?? '{}') as { messages?: unknown[] }).messages ?? []
  }

  /** A teammate's requests carry another `name` than its steps. */
  alias(name: string | undefined, loop: Loop): void {
    if (name) this.aliases.set(name, loop)
  }

  private async peek(loop: Loop, step: () => AsyncIterable<TurnStepChunk>): Promise<void> {
    this.sent.delete(loop)
    this.peeking.add(loop)
    try {
      for await (const chunk of step()) if (chunk.kind !== 'engine') break
    } finally {
      this.peeking.delete(loop)
    }
    // An organization can hide the requests from mods. That one has then reached Claude, and no other shall.
    this.canPeek = this.sent.has(loop)
  }

  private loopOf(init: HttpInit | undefined): Loop {
    const name = init?.headers?.['x-claude-code-agent-id'] ?? ''
    return this.aliases.get(name) ?? name
  }
}

/** Whether the request is that of `/btw`. It has the chat's tools, but is no step of the chat. */
export function isSideQuestion(body: string): boolean {
  if (!body.includes(SIDE_QUESTION)) return false
  const content = (JSON.parse(body) as Body).messages.findLast(({ role }) => role === 'user')?.content
  const blocks: Fields[] = Array.isArray(content) ? content : [{ text: content }]
  return blocks.some(({ text }) => typeof text === 'string' && text.startsWith(SIDE_QUESTION))
}

/** Nothing else of the request is passed on: it also names the user's device and account. */
function read({ body, betas }: Sent): ModelRequest {
  const request = JSON.parse(body) as Body
  const { model, max_tokens, thinking, context_management, tools } = request
  const system: (Fields & { text: string })[] =
    typeof request.system === 'string' ? [{ text: request.system }] : (request.system ?? [])
  const cache_control = system.findLast((block) => block.cache_control)?.cache_control
  // A change of effort stands among the messages, where it does not cost the cache.
  const { output_config } = request.messages.findLast((message) => message.output_config) ?? request
  const options = { model, max_tokens, thinking, context_management, output_config, cache_control }
  return { system: system.map(({ text }) => text), tools, options, betas }
}
