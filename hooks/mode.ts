// The chat's permission mode, which the user can change while a hook runs.

/** The host's value for the mode, as one hook has read it. */
type Reading = { value: string | undefined; version: number }

export class PermissionMode {
  /** The oldest hosts name the mode only in passing, in some events. */
  private mentioned = 'default'
  private newest: Reading | undefined

  get current(): string {
    return this.newest?.value ?? this.mentioned
  }

  mention(mode: string | undefined): void {
    this.mentioned = mode ?? this.mentioned
  }

  /** A hook reads the mode as it was when the hook began, so an older reading never replaces a newer one. */
  read(reading: Reading | undefined): string {
    if (reading && reading.version >= (this.newest?.version ?? 0)) this.newest = reading
    return this.current
  }

  /** For another chat, whose versions may start anew. */
  forget(): void {
    this.newest = undefined
  }
}
